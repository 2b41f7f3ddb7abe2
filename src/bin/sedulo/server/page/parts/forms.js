// Forms and their fields. A field's value lives in a draft, so leaving the view loses nothing.

import { coolDown, failure, isCoolingDown, perform } from "../lib/actions.js";
import { useStore } from "../lib/store.js";
import { h, useId, useState } from "../lib/view.js";
import { problem } from "./controls.js";

/**
 * Ctrl-Enter submits the form from any field. A failure shows in the form until the user edits it or does something else.
 * @param {{label: string, action: () => unknown, beside?: Child, children?: Child}} props
 */
export function Form({ label, action, beside, children }) {
  const [id, [isBusy, setBusy], failed] = [useId(), useState(false), useStore(failure)];
  const isIgnoring = useStore(isCoolingDown) || isBusy;
  /** @param {SubmitEvent} event */
  const onSubmit = async (event) => {
    event.preventDefault();
    if (isBusy) return;
    setBusy(true);
    await perform(action, id);
    setBusy(false);
  };
  /** Enter in a field also clicks the button, with a `detail` of 0. @param {MouseEvent} event */
  const onClick = (event) => {
    if (event.detail > 1 || (event.detail && isCoolingDown.value)) event.preventDefault();
    else if (event.detail) coolDown();
  };
  /** @param {KeyboardEvent} event */
  const onKeyDown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && submitAround(event);
  return h("form", { class: "fields", onSubmit, onKeyDown, onInput: () => failure.set(null) },
    children,
    failed?.form === id && problem(failed.error),
    h("div", "row wide", h("button", { class: "primary", "aria-disabled": isIgnoring, "aria-busy": isBusy, onClick }, label), beside));
}

/** Submits the form in which a key was pressed. @param {KeyboardEvent} event */
export function submitAround(event) {
  event.preventDefault();
  if (event.target instanceof Element) event.target.closest("form")?.requestSubmit();
}

/**
 * @typedef {object} FieldProps
 * @property {Draft} draft
 * @property {string} name
 * @property {string} label
 * @property {string} [hint]
 * @property {"text" | "lines" | "line" | "count" | "number" | "box"} [kind] `text` is prose, and `lines` is a list.
 * @property {[string, string][]} [choices] The value and the label of each choice.
 * @property {ElementProps} [attributes]
 */

/** @param {FieldProps} props */
export function Field({ draft, name, label, hint, kind = "line", choices, attributes }) {
  const [id, value] = [useId(), draft.values[name] ?? ""];
  /** @type {ElementProps} */
  const shared = { id, "aria-describedby": hint && `${id}-hint`, ...attributes };
  /** @type {ElementProps} */
  const typed = { ...shared, value, onInput: (event) => draft.set({ [name]: event.currentTarget.value }) };
  const literal = { spellcheck: false, autocapitalize: "off", autocomplete: "off" };
  const controls = {
    text: () => h("textarea", { rows: 2, ...typed }),
    lines: () => h("textarea", { rows: 1, class: "mono", ...literal, ...typed }),
    line: () => h("input", { ...literal, ...typed }),
    count: () => h("input", { type: "number", min: 1, max: 2 ** 32 - 1, ...typed }),
    number: () => h("input", { type: "number", step: "any", ...typed }),
    box: () => h("input", {
      ...shared, type: "checkbox", checked: value === "on",
      onChange: (event) => draft.set({ [name]: event.currentTarget.checked ? "on" : "" }),
    }),
  };
  return h("div", `field ${kind === "text" ? "wide" : kind}`,
    h("label", { for: id }, label),
    choices ? h("select", typed, choices.map(([choice, text]) => h("option", { value: choice }, text))) : controls[kind](),
    hint && h("small", { id: `${id}-hint` }, hint));
}

/** Gives the control that picks images, and the images in the form that the API takes. */
export function useImages() {
  const [files, setFiles] = useState(/** @type {File[]} */ ([]));
  /** @type {ElementProps["onChange"]} */
  const onChange = ({ currentTarget }) => {
    setFiles([...files, ...(currentTarget.files ?? [])]);
    currentTarget.value = "";
  };
  const input = h("input", { type: "file", class: "unseen", multiple: true, accept: "image/png,image/jpeg,image/gif,image/webp", onChange });
  /** @param {File} file */
  const chip = (file) => h("button", {
    type: "button", class: "quiet", "aria-label": `Leave out ${file.name}`, onClick: () => setFiles(files.filter((other) => other !== file)),
  }, `${file.name} ×`);
  return { files, setFiles, picker: [h("label", "button quiet", "Add images", input), files.map(chip)], read: () => Promise.all(files.map(encoded)) };
}

/** @param {File} file @returns {Promise<{name: string, data: string}>} */
function encoded(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, data: String(reader.result) });
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. Choose it again.`));
    reader.readAsDataURL(file);
  });
}

// The box in which a message is written.

import { failure, perform } from "../lib/actions.js";
import { useDraft, useStore } from "../lib/store.js";
import { h, useId, useLayoutEffect, useRef } from "../lib/view.js";
import { problem } from "./controls.js";
import { submitAround, useImages } from "./forms.js";

/** Whether the last box had the focus when it went. The next then takes it, as when a new chat opens its session. */
let hadFocus = false;

/**
 * @param {object} props
 * @param {string} props.name Names the draft.
 * @param {(message: {text: string, images: object[], steer: boolean}) => Promise<unknown>} props.send
 * @param {boolean} [props.isInTurn]
 * @param {Child} [props.children] Further buttons.
 */
export function Composer({ name, send, isInTurn, children }) {
  const [id, draft, images, failed] = [useId(), useDraft(name), useImages(), useStore(failure)];
  const box = useRef(/** @type {HTMLElement | null} */ (null));
  const sending = useRef(Promise.resolve());
  useLayoutEffect(() => {
    const element = box.current;
    if (hadFocus) element?.focus({ preventScroll: true });
    return () => void (hadFocus = document.activeElement === element);
  }, []);

  /** The box empties at once, so that the user can go on typing. A message that fails comes back. @param {boolean} steer */
  const submit = (steer) => {
    const [text, { files, read }] = [draft.values.text ?? "", images];
    box.current?.focus();
    if (!text.trim()) return;
    draft.clear();
    images.setFiles([]);
    const attempt = async () => {
      try {
        await send({ text, images: await read(), steer });
      } catch (error) {
        draft.set({ text: [text, draft.values.text].filter(Boolean).join("\n") });
        images.setFiles((added) => [...files, ...added]);
        throw error;
      }
    };
    // Each message waits for the one before, so that they arrive in order.
    sending.current = sending.current.then(() => perform(attempt, id));
  };
  /** @param {SubmitEvent} event */
  const onSubmit = (event) => {
    event.preventDefault();
    submit(true);
  };
  return h("form", { class: "composer", tabIndex: -1, onSubmit },
    failed?.form === id && problem(failed.error),
    h("textarea", {
      ref: box, rows: 1, "aria-label": "Message", value: draft.values.text ?? "", enterkeyhint: "send",
      placeholder: isInTurn ? "Steer the agent while it works" : "Write to the agent",
      onInput: (event) => draft.set({ text: event.currentTarget.value }),
      onKeyDown: (event) => event.key === "Enter" && !event.shiftKey && !event.isComposing && submitAround(event),
    }),
    h("div", "row",
      h("div", "row grow", images.picker),
      children,
      isInTurn && h("button", { type: "button", title: "Keep it until this turn has ended", onClick: () => submit(false) }, "Queue"),
      h("button", "primary", "Send")));
}

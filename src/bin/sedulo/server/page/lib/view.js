// What every component is written with: `h`, which describes an element, and Preact's hooks.

import { h as createElement } from "../vendor/preact.js";

export { render } from "../vendor/preact.js";
export { useEffect, useId, useLayoutEffect, useMemo, useRef, useState } from "../vendor/hooks.js";

/** @type {CreateElement} */
export const h = (/** @type {unknown} */ type, /** @type {string | object} */ props, /** @type {Child[]} */ ...children) =>
  createElement(type, typeof props === "string" ? { class: props || undefined } : props, ...children);

// State that outlives a component: shared values, and what the user has typed and not yet sent.

import { useLayoutEffect, useState } from "./view.js";

/** A value that draws the components that use it again when it changes. @template T */
export class Store {
  /** @type {Set<() => void>} */
  #listeners = new Set();

  /** @param {T} value */
  constructor(value) {
    this.value = value;
  }

  /** @param {T} value */
  set(value) {
    if (value === this.value) return;
    this.value = value;
    [...this.#listeners].forEach((listener) => listener());
  }

  /** Returns the function that ends the listening. @param {() => void} listener @returns {() => void} */
  listen(listener) {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }
}

/** @template T @param {Store<T>} store @returns {T} */
export function useStore(store) {
  const [, show] = useState(() => store.value);
  useLayoutEffect(() => {
    show(() => store.value);
    return store.listen(() => show(() => store.value));
  }, [store]);
  return store.value;
}

/** @type {Map<string, Store<Values>>} */
const drafts = new Map();

/** Keeps a form's values across views and reloads, until the tab closes. @param {string} name @returns {Draft} */
export function useDraft(name) {
  const key = `draft ${name}`;
  const store = drafts.get(key) ?? new Store(JSON.parse(sessionStorage.getItem(key) ?? "{}"));
  drafts.set(key, store);
  useStore(store);
  /** @param {Values} values */
  const keep = (values) => {
    store.set(values);
    try {
      sessionStorage.setItem(key, JSON.stringify(values));
    } catch {
      // A draft that is too large for the browser's storage still lasts until the page is reloaded.
    }
  };
  return {
    get values() {
      return store.value;
    },
    set: (changes) => keep({ ...store.value, ...changes }),
    clear: () => keep({}),
  };
}

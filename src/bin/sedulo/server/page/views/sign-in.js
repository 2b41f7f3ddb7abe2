// The form that asks for a token.

import { request, token } from "../lib/api.js";
import { useStore } from "../lib/store.js";
import { askForToken, offeredToken } from "../lib/tabs.js";
import { h, useLayoutEffect, useRef, useState } from "../lib/view.js";
import { Action, heading, problem } from "../parts/controls.js";
import { Form } from "../parts/forms.js";
import { brand } from "../parts/navigation.js";

export function SignIn() {
  const input = useRef(/** @type {HTMLInputElement | null} */ (null));
  const [reason, setReason] = useState(sessionStorage.getItem("signed out"));
  const offered = useStore(offeredToken);
  useLayoutEffect(() => {
    sessionStorage.removeItem("signed out");
    input.current?.focus();
    askForToken();
  }, []);
  /** @param {string} given */
  const enter = async (given) => {
    setReason(null);
    await request("v1/profiles?limit=1", {}, given);
    token.set(given);
  };
  const beside = offered && h(Action, { action: () => enter(offered) }, "Continue as in your other tab");
  return h("main", "narrow",
    brand(),
    h("div", "card",
      heading("Sign in", "Use your profile's token, or the owner's. The server said where the owner's is when it started."),
      reason && problem(new Error(reason)),
      h(Form, { label: "Sign in", action: () => enter(input.current?.value.trim() ?? ""), beside },
        h("label", "field wide", "Token",
          h("input", { ref: input, type: "password", required: true, pattern: "\\s*[!-~]+\\s*", autocomplete: "current-password" })))));
}

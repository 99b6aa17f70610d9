// The form for signing in.

import { openSession } from "./api.js";
import { box, fill, h } from "./dom.js";
import { code, field, notice } from "./parts.js";

const PAGE_KEY = "toolgate-page";

/** The page has this link if the gateway has sign-on. */
const signOn = document.getElementById("sign-on");
signOn?.addEventListener("click", () => sessionStorage.setItem(PAGE_KEY, location.hash));

/** The page that this tab was asked for when it left for the provider. */
export const pageBeforeSignOn = () => /^#\/.*/.exec(sessionStorage.getItem(PAGE_KEY) ?? "")?.[0] ?? "#/";

/** @param {string} problem @param {() => void} done */
export function signIn(problem, done) {
  const input = h("input", { type: "password", required: true, autofocus: !signOn, autocomplete: "off" });
  const report = box("div", "stack", problem && notice("bad", problem));
  /** @param {Event} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    try {
      await openSession(input.value.trim());
      done();
    } catch (error) {
      fill(report, notice("bad", error instanceof Error && error.message));
    }
  };
  signOn?.removeAttribute("hidden");
  return h(
    "form",
    { class: "panel sign-in", onsubmit },
    h("img", { src: "console/icon.svg", alt: "", width: 40 }),
    box("h1", "", "Sign in to toolgate"),
    signOn,
    box(
      "p",
      "muted",
      signOn ? "Or run " : "Run ",
      code("toolgate console"),
      " for a link that signs you in, or give an operator's key or the text of ",
      code("admin.token"),
      ".",
    ),
    report,
    field("Credential", input),
    h("button", { class: signOn ? "" : "primary" }, "Sign in"),
  );
}

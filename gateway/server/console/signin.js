import { credential, request } from "./api.js";
import { box, fill, h } from "./dom.js";
import { code, field, notice } from "./parts.js";

/** @param {string} problem @param {() => void} done */
export function signIn(problem, done) {
  const input = h("input", { type: "password", required: true, autofocus: true, autocomplete: "off" });
  const report = box("div", "stack", problem && notice("bad", problem));
  /** @param {Event} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    const token = input.value.trim();
    try {
      await request("me", { token });
      credential.set(token);
      done();
    } catch (error) {
      fill(report, notice("bad", error instanceof Error && error.message));
    }
  };
  return h(
    "form",
    { class: "panel sign-in", onsubmit },
    h("img", { src: "console/icon.svg", alt: "", width: 40 }),
    box("h1", "", "Sign in to toolgate"),
    box(
      "p",
      "muted",
      "Run ",
      code("toolgate console"),
      " for a link that signs you in, or give an operator's key or the text of ",
      code("admin.token"),
      ".",
    ),
    report,
    field("Credential", input),
    h("button", { class: "primary" }, "Sign in"),
  );
}

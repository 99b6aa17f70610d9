// Buttons that change something, and the question that comes before a weighty one.

import { Refused } from "./api.js";
import { box, h } from "./dom.js";

/** @import { Child } from "./dom.js" */

const TOAST_MS = 8000;

/** The buttons whose action is under way. @type {WeakSet<Element>} */
const busy = new WeakSet();

/** @param {string} words */
export function toast(words, kind = "good") {
  const message = box("div", `toast ${kind}`, words);
  document.querySelector(".toasts")?.append(message);
  setTimeout(() => message.remove(), TOAST_MS);
}

/** The second click of two may land on what the first has brought up. @param {Event} event */
const isSecondClick = (event) => event instanceof MouseEvent && event.detail > 1;

/**
 * A button whose `act` may say what it did.
 * @param {string} label @param {string} kind @param {boolean} isAllowed @param {() => Promise<string | void>} act
 */
export function action(label, kind, isAllowed, act) {
  /** @param {Event} event */
  const onclick = async (event) => {
    const button = /** @type {Element} */ (event.currentTarget);
    // `disabled` would take the focus away from it.
    if (isSecondClick(event) || busy.has(button) || button.ariaDisabled === "true") return;
    busy.add(button);
    try {
      const words = await act();
      if (words) toast(words);
    } catch (error) {
      const isUnanswered = error instanceof Refused && [0, 502, 504].includes(error.status);
      const words = error instanceof Error ? error.message : String(error);
      toast(isUnanswered ? `${words}. It may have been done all the same.` : `Not done: ${words}`, "bad");
    }
    busy.delete(button);
    dispatchEvent(new Event("acted"));
  };
  const title = isAllowed ? undefined : "Your role does not allow this";
  return h("button", { type: "button", class: kind, disabled: !isAllowed, title, onclick }, label);
}

/**
 * Asks in a dialog, which nothing on the page can move. Any fields in `content` must be valid for a yes.
 * @param {string} title @param {string} label Of the button for yes. @param {Child[]} content
 * @returns {Promise<boolean>}
 */
export function confirmed(title, label, ...content) {
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    dialog.close("yes");
  };
  const buttons = box(
    "div",
    "row",
    h("button", { type: "button", autofocus: true, onclick: () => dialog.close() }, "Cancel"),
    h("button", { class: "primary", onclick: (event) => isSecondClick(event) && event.preventDefault() }, label),
  );
  const form = h("form", { class: "stack", onsubmit }, box("h2", "", title), ...content, buttons);
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { class: "panel wide", "aria-label": title }, form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}

// Signing in and out.

import { Refused, csrfToken, openSession, request } from "./api.js";
import { fill } from "./dom.js";
import { showFrame } from "./frame.js";
import { pageBeforeSignOn, signIn } from "./signin.js";

/** Ends the listeners of the frame that is shown. */
let frame = new AbortController();

/** Forgetting the session in this tab would leave any copy of it good. */
async function endSession() {
  try {
    await request("sessions", { method: "DELETE" });
    signOut("");
  } catch (error) {
    const hasEnded = error instanceof Refused && error.status === 401;
    signOut(hasEnded ? "" : "The gateway could not end the session, so it stays valid until it expires.");
  }
}

/** @param {string} problem */
function signOut(problem) {
  csrfToken.forget();
  askToSignIn(problem);
}

/** @param {string} problem */
function askToSignIn(problem) {
  frame.abort();
  document.title = "toolgate";
  document.body.classList.remove("stale");
  fill(document.body, signIn(problem, start));
}

async function start() {
  frame.abort();
  frame = new AbortController();
  const { signal } = frame;
  const ticket = /^#ticket=(.+)/.exec(location.hash)?.[1];
  const token = /^#csrf_token=(\w+)/.exec(location.hash)?.[1];
  try {
    if (ticket) {
      history.replaceState(null, "", "#/");
      await openSession(ticket);
    } else if (token) {
      history.replaceState(null, "", pageBeforeSignOn());
      // Any page can link here, so the token is tried before it takes another's place.
      await request("me", { token });
      csrfToken.set(token);
    }
    if (!csrfToken.get()) return signOut("");
    const me = await request("me");
    if (signal.aborted) return;
    addEventListener("signedout", () => signOut("Your session has ended."), { signal });
    showFrame(me, endSession, signal);
  } catch (error) {
    // A link that is of no use must not cost the session that this browser has.
    if ((ticket || token) && csrfToken.get()) return start();
    const expired = ticket ? "That link has been used, or has expired." : "Your session has ended.";
    if (error instanceof Refused && error.status !== 401) askToSignIn(error.message);
    else signOut(expired);
  }
}

document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
addEventListener("hashchange", () => location.hash.startsWith("#ticket=") && start());
// All tabs share the session, so none may go on in the name of whoever had it before.
csrfToken.watch(() => (csrfToken.get() ? start() : askToSignIn("Your session has ended.")));
void start();

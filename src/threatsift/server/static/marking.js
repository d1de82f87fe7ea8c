// The dialog that records a decision, and the message that offers to undo it.
import { keepPlace } from "./rows.js";

const WORDS = {
  benign: ["Mark as benign", "It is silenced for this host, peer and kind of finding. All else still alerts."],
  investigating: ["Mark as under investigation", "It goes on alerting, and moves to its own part of the queue."],
  malicious: ["Mark as malicious", "It goes on alerting, and moves to its own part of the queue."],
};
const dialog = document.getElementById("marking");
const form = dialog.querySelector("form");
const toast = document.getElementById("toast");
let pending = null;
let toastTimer = 0;

async function post(path, body) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const answer = await fetch(path, request).catch(() => null);
  if (!answer) throw new Error("The server does not answer.");
  if (answer.status === 401) throw new Error("You are signed out. Reload the page to sign in.");
  const content = await answer.json();
  if (!answer.ok) throw new Error(content.detail);
  return content;
}

async function reloadContent() {
  const answer = await fetch(location.href, { headers: { Accept: "text/html" } });
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  document.getElementById("main").replaceWith(page.getElementById("main"));
}

export function showToast(words, canUndo = false) {
  toast.firstElementChild.textContent = words;
  document.getElementById("undo").hidden = !canUndo;
  toast.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.hidden = true), canUndo ? 15000 : 2000 + 50 * words.length);
}

// The ids of this tab's decisions, so that they can be undone from any page.
const listUndoIds = () => JSON.parse(sessionStorage.getItem("undo") ?? "[]");
const saveUndoIds = (ids) => sessionStorage.setItem("undo", JSON.stringify(ids.slice(-50)));
const nameTargets = (targets) => (targets.length > 1 ? `${targets.length} cases` : targets[0].dataset.name);

async function decide(decision, targets, options = {}) {
  const ids = [...new Set(targets.flatMap((target) => target.dataset.ids.split(" ")))];
  const answer = await post("/api/marks", { ids, decision, ...options });
  saveUndoIds([...listUndoIds(), answer.undo]);
  dialog.close();
  await keepPlace(targets, reloadContent);
  const done = `${decision === "open" ? "Reopened" : `Marked ${decision}`}: ${nameTargets(targets)}.`;
  showToast(answer.notes[0] ?? done, true);
}

export function askToMark(decision, targets) {
  if (!targets.length) return;
  if (decision === "open") return decide(decision, targets).catch((error) => showToast(error.message));
  pending = [decision, targets];
  form.reset();
  document.getElementById("marking-title").textContent = `${WORDS[decision][0]}: ${nameTargets(targets)}`;
  document.getElementById("marking-effect").textContent = WORDS[decision][1];
  document.getElementById("marking-error").textContent = "";
  dialog.showModal();
}

export async function undo() {
  const ids = listUndoIds();
  if (!ids.length) return showToast("There is nothing to undo.");
  saveUndoIds(ids.slice(0, -1));
  try {
    await post(`/api/marks/undo/${ids.at(-1)}`);
    await keepPlace([], reloadContent);
    showToast("Undone.");
  } catch (error) {
    showToast(error.message);
  }
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const options = { note: form.note.value, until: form.until.value, all_hosts: form.all_hosts.checked };
  const button = form.querySelector(".primary");
  button.disabled = true;
  decide(...pending, options)
    .catch((error) => (document.getElementById("marking-error").textContent = error.message))
    .finally(() => (button.disabled = false));
});
document.getElementById("undo").addEventListener("click", undo);
document.getElementById("dismiss").addEventListener("click", () => (toast.hidden = true));

// The labelling loop. The next tasks are prefetched, so a key press never waits for the server.

import { addResponseListener, enqueueAction, postAction } from "./api.js";
import * as dialogs from "./dialogs.js";
import * as view from "./view.js";

const { getElement } = view;
const POLL_INTERVAL_MS = 2000;
const DRAWING_POLL_INTERVAL_MS = 200;
const STALL_TIMEOUT_MS = 1500;
const DOUBLE_CLICK_MS = 500;

let person = null;
let lastResponse = null;
let tasks = []; // The first is displayed.
let pendingUndoCount = 0;
let isClickBlocked = false;
let isAssignmentScheduled = false;
const pendingAnswers = new Map(); // By serial, until the server confirms them.
const failedSerials = new Set();
const errors = { save: "", request: "" };

const isStalled = () => pendingAnswers.values().some((pending) => pending.isStalled);
const canAnswer = () => person !== null && tasks.length > 0 && !pendingUndoCount && !isStalled();

function applyResponse(response) {
  lastResponse = response;
  errors.request = "";
  if (response.tasks) {
    // The displayed task stays, because a key press may be imminent. So do tasks whose answers failed.
    tasks = tasks.filter(({ serial }, index) => index === 0 || failedSerials.has(serial));
    const knownSerials = new Set([...tasks.map(({ serial }) => serial), ...pendingAnswers.keys()]);
    tasks.push(...response.tasks.filter(({ serial }) => !knownSerials.has(serial)));
  }
  tasks = tasks.filter(({ serial }) => !response.closed_serials?.includes(serial));
  if (person !== null && !response.people.includes(person)) signOut();
  scheduleAssignment();
  render();
}

function handleError(error) {
  if (error.code === "unknown_labeller") signOut();
  else errors.request = error.message;
  render();
}

function render() {
  if (!tasks.some(({ serial }) => failedSerials.has(serial))) errors.save = "";
  const stallMessage = isStalled() ? "Your last answer is not stored yet. Waiting for the server; keep this tab open." : "";
  view.renderError(stallMessage || errors.save || errors.request);
  if (!lastResponse) return;
  view.renderChoices(lastResponse, handleAnswerClick);
  view.renderProgress(lastResponse, person);
  view.renderOutgrownNotice(lastResponse);
  view.renderTask(person === null ? null : tasks[0], lastResponse, person === null || pendingAnswers.size > 0);
  for (const button of getElement("answers").children) {
    Object.assign(button, { disabled: !canAnswer(), ariaDisabled: isClickBlocked ? "true" : null });
  }
}

// The second click of a double click would answer the next account before it has been read.
function handleAnswerClick(group) {
  if (isClickBlocked) return;
  isClickBlocked = true;
  setTimeout(() => {
    isClickBlocked = false;
    render();
  }, DOUBLE_CLICK_MS);
  submitAnswer(group);
}

async function submitAnswer(group) {
  if (!canAnswer()) return;
  const task = tasks.shift();
  const pending = { action: { action: "answer", person, serial: task.serial, group }, isStalled: false };
  pendingAnswers.set(task.serial, pending);
  failedSerials.delete(task.serial);
  const stallTimer = setTimeout(() => {
    pending.isStalled = true;
    render();
  }, STALL_TIMEOUT_MS);
  view.renderLastAnswer("Saving…", task, group);
  render();
  try {
    await enqueueAction(pending.action, ({ stored_group: storedGroup }) => {
      pendingAnswers.delete(task.serial);
      if (storedGroup === null) view.renderLastAnswer("Not stored: the account was closed or erased.");
      else if (!pendingAnswers.size) view.renderLastAnswer(storedGroup === group ? "Stored:" : "Counts:", task, storedGroup);
      if (storedGroup !== null && storedGroup !== group) view.renderOverrideNotice(task, group, storedGroup);
    });
  } catch (error) {
    pendingAnswers.delete(task.serial);
    tasks.splice(tasks.findLastIndex(({ serial }) => failedSerials.has(serial)) + 1, 0, task);
    failedSerials.add(task.serial);
    errors.save = `Your last answer was not stored. ${error.message}`;
    view.renderLastAnswer("Not stored:", task);
    handleError(error);
  } finally {
    clearTimeout(stallTimer);
  }
}

async function undoAnswer() {
  if (person === null || isStalled()) return;
  pendingUndoCount += 1;
  await enqueueAction({ action: "undo", person }, ({ undone_task: undoneTask }) => {
    if (undoneTask) tasks = [undoneTask];
    getElement("override-notice").hidden = true;
    view.renderLastAnswer(undoneTask ? "Answer undone." : "Nothing to undo.");
  }).catch(handleError);
  pendingUndoCount -= 1;
  render();
}

// With a null `name`, the server assigns one only if the study has no labeller.
async function signIn(name) {
  const previousPerson = person;
  await enqueueAction({ action: "join", person: name }, (response) => {
    if (!response.person) return;
    [person, tasks] = [response.person, []];
    sessionStorage.setItem("person", person);
    view.renderLastAnswer("");
  });
  if (previousPerson !== null && previousPerson !== person) await enqueueAction({ action: "leave", person: previousPerson });
}

function signOut() {
  [person, tasks] = [null, []];
  sessionStorage.removeItem("person");
  dialogs.openPeopleDialog();
}

function handleKeyDown(event) {
  if (!lastResponse || event.repeat || document.querySelector("dialog[open]")) return;
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  // Some keyboard layouts need Shift for digits, so the physical key is used.
  const key = /^Digit\d$/.test(event.code) ? event.code.at(-1) : event.key;
  const index = view.getShortcutKeys(lastResponse.groups).indexOf(key);
  if (hasModifier ? key === "z" : ["u", "U", "Backspace"].includes(key)) undoAnswer();
  else if (!hasModifier && index >= 0) submitAnswer(lastResponse.groups[index]);
  else if (!hasModifier && ["o", "O"].includes(key)) getElement("account").querySelector("a")?.click();
  else return;
  event.preventDefault();
}

async function pollServer() {
  if (!document.hidden) {
    const serials = tasks.map(({ serial }) => serial);
    await enqueueAction({ action: "poll", serials, with_differences: getElement("agreement").open }).catch(handleError);
    if (person !== null && !tasks.length) await enqueueAction({ action: "assign", person }).catch(handleError);
  }
  setTimeout(pollServer, POLL_INTERVAL_MS);
}

// The queue ran out before the next round was drawn, so its first account is requested sooner.
function scheduleAssignment() {
  if (isAssignmentScheduled || person === null || tasks.length || !lastResponse.is_drawing) return;
  isAssignmentScheduled = true;
  setTimeout(() => {
    isAssignmentScheduled = false;
    if (person !== null) enqueueAction({ action: "assign", person }).catch(handleError);
  }, DRAWING_POLL_INTERVAL_MS);
}

async function startSession() {
  const linkedName = new URLSearchParams(location.search).get("by");
  // A URL copied from the address bar must not carry the name to another person.
  history.replaceState(null, "", location.pathname);
  const { people } = await enqueueAction({ action: "poll" });
  const sessionName = sessionStorage.getItem("person");
  if (linkedName) await dialogs.selectName(linkedName).catch(handleError);
  else await signIn(people.includes(sessionName) ? sessionName : null);
  if (person === null && !getElement("people").open) dialogs.openPeopleDialog();
}

addResponseListener(applyResponse);
dialogs.initializeDialogs({ getPerson: () => person, getLastResponse: () => lastResponse, signIn, handleError });
addEventListener("keydown", handleKeyDown);
// A clicked button must not keep the focus, or the space bar would answer again.
getElement("choices").addEventListener("mousedown", (event) => event.target.closest("button") && event.preventDefault());
addEventListener("beforeunload", (event) => isStalled() && event.preventDefault());
// The browser completes these requests after the tab closes. Answers are idempotent.
addEventListener("pagehide", () => {
  for (const { action } of pendingAnswers.values()) postAction(action);
  if (!pendingAnswers.size && person !== null) postAction({ action: "leave", person });
});
getElement("undo").onclick = undoAnswer;
getElement("draw").onclick = () => enqueueAction({ action: "draw" }).catch(handleError);

await startSession().catch(handleError);
setTimeout(pollServer, POLL_INTERVAL_MS);

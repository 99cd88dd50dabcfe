// The People and Agreement dialogs.

import { addResponseListener, enqueueAction } from "./api.js";
import { createButton, createCard, createElement, formatKappa, getElement, hasChanged, isolateText } from "./view.js";

const MIN_SHARED_COUNT = 30;
let session;
let displayedSerials = []; // The order of the differences, which is fixed while the dialog is open.

export function initializeDialogs(pageSession) {
  session = pageSession;
  addResponseListener(renderPeople);
  addResponseListener(renderAgreement);
  getElement("open-people").onclick = openPeopleDialog;
  getElement("people").onclose = () => session.getPerson() ?? openPeopleDialog();
  getElement("join-form").onsubmit = handleSubmit(() => selectName(getElement("join-name").value.trim()));
  getElement("rename-form").onsubmit = handleSubmit(() => renameLabeller(getElement("old-name").value, getElement("new-name").value.trim()));
  getElement("open-agreement").onclick = () => openAgreementDialog([]);
  getElement("review-override").onclick = ({ target }) => openAgreementDialog([Number(target.value)]);
  getElement("close-agreement").onclick = () => getElement("agreement").close();
}

const showDialogError = (id) => (error) => (getElement(id).textContent = error.message);

function handleSubmit(callback) {
  return (event) => {
    event.preventDefault();
    callback().catch(showDialogError("people-message"));
  };
}

function renderPeople({ people, active_people: activePeople, suggested_name: suggestedName }) {
  if (!hasChanged("people", [people, activePeople, session.getPerson()])) return;
  const createNameButton = (name) => {
    const isActive = activePeople.includes(name) && name !== session.getPerson();
    const note = isActive ? createElement("small", {}, "labelling now") : null;
    return createButton({ onclick: handleSubmit(() => selectName(name)) }, isolateText(name), note);
  };
  getElement("known-people").replaceChildren(...[...new Set([suggestedName ?? [], people].flat())].map(createNameButton));
  const selectedName = getElement("old-name").value;
  getElement("old-name").replaceChildren(...people.map((name) => new Option(name, name, false, name === selectedName)));
  getElement("rename").hidden = !people.length;
}

export function openPeopleDialog() {
  getElement("join-name").value = getElement("new-name").value = getElement("people-message").textContent = "";
  if (getElement("people").open) return;
  getElement("old-name").value = session.getPerson() ?? getElement("old-name").value;
  getElement("people").showModal();
  getElement("join-name").focus();
}

// Resolves to "yes", to "no", or to "" if the dialog is dismissed.
function askQuestion(question, yesLabel, noLabel) {
  const dialog = getElement("question-dialog");
  getElement("question-text").textContent = question;
  for (const [value, label] of Object.entries({ yes: yesLabel, no: noLabel })) {
    Object.assign(getElement(`question-${value}`), { textContent: label, onclick: () => dialog.close(value) });
  }
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue)));
}

// A new name may belong to the person who labelled without one, who must not become a second labeller.
export async function selectName(name) {
  const { people, unnamed_labeller: unnamed } = session.getLastResponse();
  const isNewName = !people.some((other) => other.toLowerCase() === name.toLowerCase());
  if (isNewName && unnamed) {
    const question = `Someone has labelled without a name, as “${unnamed}”. Was that you, ${name}?`;
    const choice = await askQuestion(question, "Yes, that was me", "No, I am someone else");
    if (!choice) return;
    if (choice === "yes") await renameLabeller(unnamed, name);
  }
  await session.signIn(name);
  getElement("people").close();
}

async function renameLabeller(oldName, newName) {
  const action = { action: "rename", old_name: oldName, new_name: newName };
  const wasSignedIn = session.getPerson() === oldName;
  const { renamed } = await enqueueAction(action).catch(async (error) => {
    if (error.code !== "labeller_exists") throw error;
    const question = `Merge “${oldName}” into “${newName}”? Where both answered, the answer of “${newName}” is kept. This cannot be undone.`;
    return (await askQuestion(question, "Merge", "Cancel")) === "yes" ? enqueueAction({ ...action, merge: true }) : {};
  });
  if (!renamed) return;
  if (wasSignedIn) await session.signIn(renamed.name);
  openPeopleDialog();
  const conflicts = renamed.conflicts.map(({ id, discarded }) => `${id} (${discarded})`).join(", ");
  const suffix = conflicts && ` Differing answers discarded: ${conflicts}.`;
  getElement("people-message").textContent = `The answers of “${oldName}” now belong to “${renamed.name}”.${suffix}`;
}

function openAgreementDialog(firstSerials) {
  enqueueAction({ action: "poll", with_differences: true }, () => {
    displayedSerials = firstSerials;
    getElement("agreement-message").textContent = "";
    getElement("override-notice").hidden = true;
    getElement("agreement").showModal();
  }).catch(session.handleError);
}

async function settleDifference({ card, answers, settled }, group) {
  const expected = { card: { ...card, profile: {} }, answers, settled };
  getElement("agreement-message").textContent = "Saving…";
  try {
    await enqueueAction({ action: "settle", serial: card.serial, group, expected });
    getElement("agreement-message").textContent = "";
  } catch (error) {
    getElement("agreement-message").textContent = `Your choice was not stored. ${error.message}`;
    await enqueueAction({ action: "poll", with_differences: true }).catch(session.handleError);
  }
}

function createPairSummary({ people, shared, agreed, kappa }) {
  const [first, second] = people.map((name) => createElement("b", {}, isolateText(name)));
  const counts = ` agree on ${agreed} of ${shared} shared account${shared === 1 ? "" : "s"}`;
  const summary = createElement("span", {}, first, " and ", second, counts, shared < MIN_SHARED_COUNT ? ", too few to say much." : ".");
  return createElement("p", { className: "pair" }, createElement("strong", {}, `κ ${formatKappa(kappa)}`), summary);
}

function createDifference(difference, groups) {
  const { card, answers, settled } = difference;
  const buttons = groups.map((group) => {
    const names = Object.keys(answers).filter((name) => answers[name] === group);
    const properties = { ariaPressed: String(group === settled), onclick: () => settleDifference(difference, group) };
    return createButton(properties, isolateText(group), ...names.map((name) => createElement("small", {}, isolateText(name))));
  });
  const prompt = settled === null ? ["Choose the answer that counts:"] : ["Counts: ", isolateText(settled), ". Choose another to change it:"];
  return createElement(
    "div",
    { className: "difference" },
    createCard(card),
    createElement("p", { className: "muted" }, ...prompt),
    createElement("div", { className: "row" }, ...buttons),
  );
}

// Unsettled differences come first, then decisions that match no labeller's answer.
const getPriority = ({ answers, settled }) => (settled === null ? 0 : Object.values(answers).includes(settled) ? 2 : 1);

function renderAgreement({ agreements, differences, groups }) {
  if (!differences) return;
  const serials = differences.toSorted((first, second) => getPriority(first) - getPriority(second)).map(({ card }) => card.serial);
  displayedSerials = [...new Set([...displayedSerials, ...serials])];
  differences.sort((first, second) => displayedSerials.indexOf(first.card.serial) - displayedSerials.indexOf(second.card.serial));
  if (!hasChanged("agreement", [agreements, differences, groups])) return;
  getElement("pairs").replaceChildren(...agreements.map(createPairSummary));
  getElement("differences").replaceChildren(...differences.map((difference) => createDifference(difference, groups)));
  getElement("no-differences").hidden = differences.length > 0;
}

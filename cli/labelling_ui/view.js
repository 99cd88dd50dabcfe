// Rendering of the main page. Text from a study only ever becomes text nodes.

const GROUP_KEYS = [..."123456789abcdefghijklmnpqrstvwxyzABCDEFGHIJKLMNPQR"];
const BIO_FIELDS = ["text", "bio", "description"];
const LONG_FIELD_LENGTH = 40;
const MAX_SINGLE_COLUMN_CHOICES = 7;
const MARGIN_TOOLTIP = "Half the width of the widest 95% interval of a group's share, from the crawl and the labels together.";
const formatNumber = new Intl.NumberFormat("en", { maximumFractionDigits: 3 }).format;
const renderedValues = new Map();

export const getElement = (id) => document.getElementById(id);
export const isolateText = (text) => createElement("bdi", {}, String(text));
export const createButton = (properties, ...children) => createElement("button", { type: "button", ...properties }, ...children);
export const formatKappa = (kappa) => (kappa === null ? "–" : kappa.toFixed(2));
// The last answer is always "cannot tell".
export const getShortcutKeys = (groups) => [...GROUP_KEYS.slice(0, groups.length - 1), "0"];
const getTitle = ({ id, profile }) => String(profile.name || profile.handle || `Account ${id}`);

export function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child !== null));
  return element;
}

// Replacing unchanged elements would lose the focus, the selection and clicks in progress.
export function hasChanged(name, value) {
  const previousJson = renderedValues.get(name);
  return renderedValues.set(name, JSON.stringify(value)).get(name) !== previousJson;
}

function createProfileLink(address) {
  const url = URL.canParse(address) ? new URL(address) : null;
  if (!["http:", "https:"].includes(url?.protocol)) return null;
  const properties = { href: url.href, target: "_blank", rel: "noopener noreferrer", className: "profile" };
  return createElement("a", properties, createElement("kbd", {}, "O"), `Open on ${url.host}`);
}

function createField([name, value]) {
  const formatValue = { number: formatNumber, boolean: (flag) => (flag ? "yes" : "no") }[typeof value] ?? String;
  const className = String(value).length > LONG_FIELD_LENGTH ? "long" : "";
  return createElement("div", { className }, createElement("dt", {}, isolateText(name)), createElement("dd", { dir: "auto" }, formatValue(value)));
}

export function createCard(task) {
  const { name, handle, url } = task.profile;
  const bioField = BIO_FIELDS.find((field) => field in task.profile);
  const bio = task.profile[bioField];
  const link = createProfileLink(url);
  const fields = Object.entries(task.profile).filter(([field]) => !["name", "handle", bioField, link && "url"].includes(field));
  const subtitle = name && handle ? `@${handle}` : name || handle ? `id ${task.id}` : null;
  const card = createElement(
    "article",
    { className: "card" },
    createElement("h1", {}, isolateText(getTitle(task))),
    subtitle && createElement("p", { className: "muted" }, isolateText(subtitle)),
    createElement("p", { className: bio ? "bio" : "bio muted" }, String(bio || "No bio.")),
    fields.length ? createElement("dl", {}, ...fields.map(createField)) : null,
    link,
  );
  card.dataset.serial = task.serial;
  return card;
}

function createEndCard({ done, drawn, disputed, outgrown, is_drawing: isDrawing, round_error: roundError }, isMarginReached) {
  if (isDrawing) return createElement("article", { className: "card" }, createElement("p", { className: "muted" }, "Drawing the next accounts…"));
  let nextStep = "Stop the server and run adjustedwalk estimate. For a smaller margin, draw more: they will appear here.";
  if (disputed) nextStep = "Settle the differences under Agreement, then stop the server and run adjustedwalk estimate.";
  if (roundError) nextStep = `The next round could not be drawn: ${roundError}`;
  if (outgrown) nextStep = "Draw from the longer crawl with the button above. The new accounts will appear here.";
  return createElement(
    "article",
    { className: "card end" },
    createElement("h1", {}, isMarginReached ? "The margin of error is reached" : "Nothing is left to label"),
    createElement("p", {}, `${formatNumber(done)} of ${formatNumber(drawn)} accounts have an answer, and all are stored.`),
    createElement("p", { className: "muted" }, nextStep),
  );
}

export function renderTask(task, response, isWaiting) {
  const { done, drawn, disputed, outgrown, plan, margin_job: margin, is_drawing: isDrawing, round_error: roundError } = response;
  const isMarginReached = margin.value !== null && margin.value <= (plan?.margin ?? -1);
  if (!hasChanged("task", task?.serial ?? (isWaiting || [done, drawn, disputed, outgrown, isDrawing, roundError, isMarginReached]))) return;
  const card = task ? createCard(task) : isWaiting ? createElement("article", { className: "card" }) : createEndCard(response, isMarginReached);
  getElement("account").replaceChildren(card);
  getElement("content").scrollTo(0, 0);
}

export function renderChoices({ variable, groups, codebook }, onClick) {
  if (!hasChanged("choices", [variable, groups, codebook])) return;
  const keys = getShortcutKeys(groups);
  const meanings = new Map(Object.entries(codebook.meanings));
  const createAnswerButton = (group, index) =>
    createButton(
      { className: "answer", ariaKeyShortcuts: keys[index], title: meanings.get(group) ?? "", onclick: () => onClick(group) },
      createElement("kbd", {}, keys[index]),
      createElement("span", {}, isolateText(group), createElement("small", { dir: "auto" }, meanings.get(group) ?? "")),
    );
  document.body.classList.toggle("many-groups", groups.length > MAX_SINGLE_COLUMN_CHOICES);
  getElement("variable").replaceChildren(isolateText(variable));
  getElement("answers").replaceChildren(...groups.map(createAnswerButton));
  getElement("meanings").replaceChildren(
    ...[...meanings].flatMap(([group, text]) => [createElement("dt", {}, isolateText(group)), createElement("dd", { dir: "auto" }, text)]),
  );
  getElement("notes").textContent = codebook.notes;
  getElement("codebook").hidden = !codebook.notes && !meanings.size;
  getElement("codebook").classList.toggle("meanings-only", !codebook.notes);
}

export function renderProgress({ done, drawn, plan, margin_job: margin, agreements, disputed, has_differences: hasDifferences }, person) {
  getElement("done").textContent = formatNumber(done);
  const total = Math.max(drawn, plan?.count ?? 0);
  getElement("drawn").textContent = plan?.count === null ? "labelled" : `of ${formatNumber(total)} labelled`;
  getElement("person").textContent = person ?? "…";
  Object.assign(getElement("progress"), { max: Math.max(total, 1), value: done });

  let marginLabel = margin.error ? "The margin of error cannot be computed" : "No margin of error yet";
  if (margin.value !== null) marginLabel = `points, margin of error${plan?.margin ? ` (target ±${(100 * plan.margin).toFixed(1)})` : ""}`;
  getElement("margin").textContent = margin.value === null ? "" : `±${(100 * margin.value).toFixed(1)}`;
  Object.assign(getElement("margin-label"), { textContent: marginLabel, title: margin.error ?? MARGIN_TOOLTIP });

  const ownPairs = agreements.filter(({ people }) => people.includes(person));
  getElement("open-agreement").hidden = !agreements.length && !hasDifferences;
  getElement("kappa").textContent = ownPairs.length === 1 ? `Agreement κ ${formatKappa(ownPairs[0].kappa)}` : "Agreement";
  Object.assign(getElement("disputed"), { hidden: !disputed, textContent: `${disputed} to settle` });
}

export function renderOutgrownNotice({ outgrown, offered_draw_count: drawCount, draw_job: job }) {
  let remedy = drawCount ? "" : "Keep labelling: the new draw is in the queue.";
  if (drawCount && job.error) remedy = `The draw failed: ${job.error}`;
  getElement("outgrown-notice").hidden = !outgrown;
  getElement("outgrown-remedy").textContent = remedy;
  const textContent = job.is_running ? "Drawing…" : `Draw ${drawCount} more`;
  Object.assign(getElement("draw"), { hidden: !drawCount, disabled: job.is_running, textContent });
}

export function renderOverrideNotice(task, group, storedGroup) {
  const [title, answer, decision] = [getTitle(task), group, storedGroup].map((text) => createElement("strong", {}, isolateText(text)));
  getElement("override-text").replaceChildren("You answered ", answer, " for ", title, ", but it was settled as ", decision, ", which counts.");
  getElement("override-notice").hidden = false;
  getElement("review-override").value = task.serial;
}

export function renderError(message) {
  if (hasChanged("error", message)) Object.assign(getElement("error"), { hidden: !message, textContent: message });
}

export function renderLastAnswer(status, task, group) {
  getElement("last-answer").replaceChildren(
    createElement("span", {}, status),
    ...(task ? [createElement("bdi", { className: "account-name" }, getTitle(task))] : []),
    ...(group ? [createElement("span", {}, "→"), createElement("strong", {}, isolateText(group))] : []),
  );
}

// Requests to the server. They are sent in sequence, so each response is newer than the last.

const REQUEST_TIMEOUT_MS = 30_000;
const responseListeners = [];
let lastRequest = Promise.resolve();

export const addResponseListener = (listener) => responseListeners.push(listener);

export async function postAction(action) {
  const response = await fetch("action", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(action),
    keepalive: true,
    signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
  }).catch((cause) => {
    const message =
      cause.name === "TimeoutError"
        ? "The server does not respond. Check the terminal in which it runs."
        : "The server cannot be reached. Run adjustedwalk label serve again, and open the URL that it prints.";
    throw new Error(message, { cause });
  });
  const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
  const body = isJson ? await response.json() : { message: await response.text() };
  if (!response.ok) throw Object.assign(new Error(body.message), { code: body.code });
  return body;
}

// `onSuccess` runs before the listeners. The returned promise rejects if the request fails.
export function enqueueAction(action, onSuccess) {
  const request = lastRequest.then(async () => {
    const response = await postAction(action);
    onSuccess?.(response);
    for (const listener of responseListeners) listener(response);
    return response;
  });
  lastRequest = request.catch(() => {});
  return request;
}

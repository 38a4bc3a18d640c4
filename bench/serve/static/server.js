// Talking to a server that may be away, hang or fail.

const USUAL_SECONDS = 15;
const FIRST_RETRY_MS = 1000;
const LAST_RETRY_MS = 10_000;

/** Moves the token out of the address, where a bookmark or a screenshot would keep it. */
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  localStorage.token = token;
  history.replaceState(null, "", location.pathname);
}

/** The answer's JSON, or its picture. An error has a message for the user, and a `status` if the server gave one. */
export async function call(path, body, seconds = USUAL_SECONDS) {
  const headers = { Authorization: `Bearer ${localStorage.token ?? ""}` };
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const patience = new AbortController();
  const timer = setTimeout(() => patience.abort(), 1000 * seconds);
  let response, content;
  try {
    response = await fetch(path, { method: body ? "POST" : "GET", body, headers, signal: patience.signal });
    content = await response.blob();
  } catch {
    const isLate = patience.signal.aborted;
    throw Object.assign(new Error(isLate ? "The server doesn't answer." : "No connection to the server."), { isLate });
  } finally {
    clearTimeout(timer);
  }
  const json = content.type === "application/json" ? JSON.parse(await content.text()) : null;
  if (response.ok && (json || content.type === "image/jpeg")) return json ?? content;
  const message = json?.detail ?? `The server failed (error ${response.status}).`;
  throw Object.assign(new Error(message), { status: response.status });
}

/**
 * A function that sets `work` going. It never runs twice at once, runs again if it was asked for meanwhile, and is
 * tried until it succeeds. `report` hears of each error, and of null after a success.
 */
export function persistent(work, report) {
  let isRunning = false, isWanted = false, delay = FIRST_RETRY_MS, timer;
  async function start() {
    isWanted = true;
    if (isRunning) return;
    clearTimeout(timer);
    isRunning = true;
    try {
      while (isWanted) {
        isWanted = false;
        await work();
        report(null);
      }
      delay = FIRST_RETRY_MS;
    } catch (error) {
      timer = setTimeout(start, delay);
      delay = Math.min(2 * delay, LAST_RETRY_MS);
      report(error);
    } finally {
      isRunning = false;
    }
  }
  return start;
}

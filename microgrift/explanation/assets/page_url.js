// Keeping the state in the URL fragment, as in #step=3&follow=w. Default values are omitted.

// Safari throws after 100 calls of history.replaceState in 30 seconds. These limits allow 90.
const URL_WINDOW_MILLISECONDS = 30000;
const MAX_IMMEDIATE_URL_WRITES = 30;
const URL_DEBOUNCE_MILLISECONDS = 500;

let urlWriteTimes = [];
let urlTimer;

// A value is written as JSON. A string that is not valid JSON needs no quotes.
function decodeValue(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

const encodeValue = (value) => (decodeValue(value) === value && typeof value === "string" ? value : JSON.stringify(value));

function encodeState(state) {
  const isStored = ([key, value]) => key !== "playing" && JSON.stringify(value) !== JSON.stringify(DEFAULT_STATE[key]);
  const entries = Object.entries(state).filter(isStored);
  return `#${new URLSearchParams(entries.map(([key, value]) => [key, encodeValue(value)]))}`;
}

function hasValidType([key, value]) {
  if (!Object.hasOwn(DEFAULT_STATE, key)) return true; // the script that added the key validates it
  if (Array.isArray(DEFAULT_STATE[key])) return Array.isArray(value) && value.every((x) => typeof x === "string");
  return typeof DEFAULT_STATE[key] === "number" ? Number.isInteger(value) : typeof value === typeof DEFAULT_STATE[key];
}

function readStateFromUrl() {
  const entries = [...new URLSearchParams(location.hash.slice(1))].map(([key, text]) => [key, decodeValue(text)]);
  return { ...DEFAULT_STATE, ...Object.fromEntries(entries.filter(hasValidType)) };
}

function scheduleUrlWrite() {
  if (location.protocol === "about:") return; // a notebook's srcdoc iframe has no URL of its own
  const writeUrl = () => {
    const url = Object.assign(new URL(location.href), { hash: page.createHash() });
    if (url.hash === location.hash) return;
    urlWriteTimes.push(performance.now());
    history.replaceState(null, "", url);
  };
  clearTimeout(urlTimer);
  urlWriteTimes = urlWriteTimes.filter((time) => time > performance.now() - URL_WINDOW_MILLISECONDS);
  if (urlWriteTimes.length < MAX_IMMEDIATE_URL_WRITES) writeUrl();
  else urlTimer = setTimeout(writeUrl, URL_DEBOUNCE_MILLISECONDS);
}

/**
 * The token arrives in the URL's fragment, which a browser sends to no server. It is kept in
 * localStorage and not in a cookie, because cookies are shared by every port of a host.
 */

const KEY = "harnest.token";
let token = localStorage.getItem(KEY) ?? "";

/** Takes the token out of the address bar. Says whether there was one. */
export function takeToken(): boolean {
  const found = /^#token=([\w-]+)$/.exec(location.hash)?.[1];
  if (!found) return false;
  token = found;
  localStorage.setItem(KEY, found);
  history.replaceState(null, "", "#/");
  return true;
}

// A tab with unsaved work carries on once a restarted server's URL is opened in another.
addEventListener("storage", (event) => {
  if (event.key === KEY && event.newValue) token = event.newValue;
});

export const authorization = () => `Bearer ${token}`;

import { api } from "../api.js";
import { h } from "../dom.js";
import { link, navigate } from "../router.js";
import { toast } from "../toast.js";

async function signOut() {
  await api("DELETE", "/session");
  await navigate("/sign-in");
  toast("You have signed out");
}

function accountNav(user) {
  return h(
    "nav",
    { "aria-label": "Account", class: "row" },
    link("/", {}, "All boards"),
    h("span", { class: "username" }, user.username),
    h("button", { onclick: signOut }, "Sign out"),
  );
}

export function siteHeader(user) {
  return h(
    "header",
    { class: "site-header" },
    h("span", { class: "brand" }, "Laneway"),
    user && accountNav(user),
  );
}

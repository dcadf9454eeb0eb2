const safe = (text = "") => text.replace(/[&<>"]/g, (mark) => `&#${mark.charCodeAt(0)};`);
const field = (label, name, value, type = "text") =>
  `<input type="${type}" name="${name}" placeholder="${label}" value="${safe(value)}">`;
const hidden = (name, value) => `<input type="hidden" name="${name}" value="${value}">`;
const submit = (label) => `<input type="submit" value="${label}">`;
const post = (deed, ...parts) => `<form method="post">${hidden("deed", deed)}${parts.join("")}</form>`;
const opener = (label, open = "") => `<form>${hidden("open", open)}${submit(label)}</form>`;
const unbuilt = (label) => `<input type="button" value="${label}">`;

// A button that gives way to a form with one field.
function composer({ query }, key, [closed, label, confirm], deed, value = "", more = "") {
  if (query.open !== key) return opener(closed, key);
  return post(deed, more, field(label, "title", value), submit(confirm)) + opener("Cancel");
}

function door({ path, query }) {
  const fields = field("Username", "name", query.name) + field("Password", "secret", "", "password");
  return path === "/sign-in"
    ? `<b>Sign in to Laneway</b>${post("enter", fields, submit("Sign in"))}<a href="/">Create an account</a>`
    : `<b>Create your account</b>${post("join", fields, submit("Sign up"))}`;
}

function home(page) {
  const links = page.user.boards.map(({ title }, at) => `<dd><a href="/boards/${at + 1}">${safe(title)}</a>`);
  return `<dl><dt>Your boards${links.join("") || "<dd>You have no boards yet."}</dl>
    ${composer(page, "board", ["New board", "Board title", "Create board"], "board")}`;
}

function row(page, { title, cards }, at) {
  const adder = ["Add a card", "Card title", "Add card"];
  return `<tr><th>${safe(title)}<td>${cards.length} card${cards.length === 1 ? "" : "s"}
    <td>${unbuilt(`Actions for ${safe(title)}`)}
    <td>${cards.map(safe).join("<br>") || "Nothing here"}
    <td>${composer(page, `card${at}`, adder, "card", "", hidden("at", at))}`;
}

function board(page) {
  const { title, lists } = page.board;
  return `${page.query.open === "name" ? "" : `<b>${safe(title)}</b>`}
    ${composer(page, "name", ["Rename board", "Board title", "Save"], "rename", title)}
    <p>Labels | Archive | Activity</p>${unbuilt("Export CSV")}${unbuilt("Delete board")}
    ${field("Search cards", "search", "", "search")}
    <table>${lists.map((list, at) => row(page, list, at)).join("")}</table>
    ${composer(page, "list", ["Add a list", "List title", "Add list"], "list")}`;
}

exports.whole = (page) => {
  const top = page.user && `<p><a href="/">All boards</a> ${safe(page.user.name)}</p>${post("leave", submit("Sign out"))}`;
  const body = !page.user ? door(page) : top + (page.board ? board(page) : home(page));
  return `<!doctype html><title>Boards</title>${body}<div role="alert">${safe(page.said)}</div>`;
};

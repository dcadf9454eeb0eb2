// A small part of the kanban app, made another way: plain forms, tables, and one JSON file.
const crypto = require("node:crypto");
const fs = require("node:fs");
const http = require("node:http");
const pages = require("./pages.js");

const FILE = "/state/all.json";
const db = fs.existsSync(FILE) ? JSON.parse(fs.readFileSync(FILE)) : { users: [], visits: [] };

function visitOf(request, response) {
  const known = db.visits.find(({ id }) => request.headers.cookie?.includes(`visit=${id}`));
  if (known) return known;
  const visit = { id: crypto.randomUUID() };
  db.visits.push(visit);
  response.setHeader("Set-Cookie", `visit=${visit.id}; Path=/; HttpOnly`);
  return visit;
}

const userNamed = (name) => db.users.find((user) => user.name === name);

// Each changes the data, and returns where to go next and what to say there.
const DEEDS = {
  join({ visit, form: { name, secret } }) {
    if (userNamed(name)) return ["/", "That name is taken."];
    db.users.push({ name, secret, boards: [] });
    visit.user = name;
    return ["/", `Welcome to Laneway, ${name}`];
  },
  enter({ visit, form: { name, secret } }) {
    if (userNamed(name)?.secret !== secret) {
      return [`/sign-in?name=${encodeURIComponent(name)}`, "Wrong username or password."];
    }
    visit.user = name;
    return ["/", `Welcome back, ${name}`];
  },
  leave({ visit }) {
    delete visit.user;
    return ["/sign-in", "You have signed out"];
  },
  board: ({ user, form: { title } }) => [
    `/boards/${user.boards.push({ title, lists: [] })}`,
    `Created ${title}`,
  ],
  rename({ board, path, form: { title } }) {
    board.title = title;
    return [path, `Board renamed to ${title}`];
  },
  list({ board, path, form: { title } }) {
    board.lists.push({ title, cards: [] });
    return [`${path}?open=list`];
  },
  card({ board, path, form: { title, at } }) {
    board.lists[at].cards.push(title);
    return [`${path}?open=card${at}`];
  },
};

async function answer(request, response) {
  const { pathname: path, searchParams } = new URL(request.url, "http://localhost");
  if (path === "/favicon.ico") return response.writeHead(204).end();
  const visit = visitOf(request, response);
  const user = userNamed(visit.user);
  const board = user?.boards[Number(path.split("/boards/")[1]) - 1];
  if (request.method === "POST") {
    let body = "";
    for await (const part of request) body += part;
    const form = Object.fromEntries(new URLSearchParams(body));
    const [next, said] = DEEDS[form.deed]({ visit, user, board, path, form });
    visit.said = said;
    response.writeHead(303, { Location: next });
  } else {
    const query = Object.fromEntries(searchParams);
    response.writeHead(200, { "Content-Type": "text/html; charset=utf-8" });
    response.write(pages.whole({ user, board, path, query, said: visit.said }));
    delete visit.said;
  }
  fs.writeFileSync(FILE, JSON.stringify(db));
  response.end();
}

http.createServer(answer).listen(Number(process.env.PORT), "127.0.0.1");

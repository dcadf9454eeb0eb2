import { createMessage } from "./resources/messages.js";
import { insert } from "./store.js";

function addBot(name, username) {
  return insert("users", {
    name,
    username,
    bot: true,
    status: null,
    password: null,
  });
}

export function seedWorkspace() {
  const welcome = addBot("Welcome Bot", "welcomebot");
  const release = addBot("Release Bot", "releasebot");
  const office = addBot("Office Bot", "officebot");
  const general = insert("channels", {
    name: "general",
    topic: "News for the whole company",
    isDefault: true,
    archived: false,
    creatorId: welcome.id,
    memberIds: [welcome.id, release.id, office.id],
  });
  const history = [
    [
      welcome,
      "2036-03-02",
      "Welcome to Teamchat! Everyone in the company is in this channel.",
    ],
    [
      release,
      "2036-03-03",
      "Version 4.2 is live, with faster exports and a new billing page.",
    ],
    [
      office,
      "2036-03-03",
      "The third floor kitchen is closed for painting until Friday.",
    ],
  ];
  for (const [author, date, text] of history) {
    createMessage(general, author, { text, date });
  }
}

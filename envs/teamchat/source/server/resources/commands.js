import { getWritableChannel } from "../access.js";
import { HttpError, requireText } from "../http.js";
import { createMessage, MAX_MESSAGE_LENGTH } from "./messages.js";

function describeAction(argument) {
  return {
    kind: "notice",
    text: requireText(argument, "The text after /me", 200),
  };
}

function shrug(argument) {
  return { text: `${argument} ¯\\_(ツ)_/¯`.trim() };
}

const COMMANDS = new Map([
  ["me", describeAction],
  ["shrug", shrug],
]);

function runCommand({ params, body, user }) {
  const channel = getWritableChannel(params.id, user);
  const name = requireText(body.name, "The command", 30).toLowerCase();
  const command = COMMANDS.get(name);
  if (!command) {
    const known = [...COMMANDS.keys()].map((key) => `/${key}`).join(" or ");
    throw new HttpError(400, `/${name} is not a command. Try ${known}.`);
  }
  const argument = String(body.argument ?? "").slice(0, MAX_MESSAGE_LENGTH);
  return createMessage(channel, user, command(argument));
}

export function commandRoutes(router) {
  router.add("POST", "/api/channels/:id/commands", runCommand);
}

import {
  getChannel,
  getOwnMessage,
  getWritableChannel,
  getWritableMessage,
} from "../access.js";
import { HttpError, requireText } from "../http.js";
import { publish } from "../realtime.js";
import { createMessage } from "./messages.js";

function parseOptions(values) {
  if (!Array.isArray(values) || values.length < 2 || values.length > 4) {
    throw new HttpError(400, "A poll needs two to four options.");
  }
  const options = values.map((value) => requireText(value, "An option", 80));
  if (new Set(options).size !== options.length) {
    throw new HttpError(400, "The options must all be different.");
  }
  return options;
}

function getOpenPoll(message) {
  if (!message.poll || message.poll.closed) {
    throw new HttpError(409, "There is no open poll in that message.");
  }
  return message.poll;
}

function createPoll({ params, body, user }) {
  const channel = getWritableChannel(params.id, user);
  const text = requireText(body.question, "The question", 200);
  const poll = {
    options: parseOptions(body.options),
    votes: {},
    closed: false,
    announced: false,
  };
  return createMessage(channel, user, { kind: "poll", text, poll });
}

function castVote({ params, body, user }) {
  const poll = getOpenPoll(getWritableMessage(params.id, user));
  if (!Number.isInteger(body.option) || !poll.options[body.option]) {
    throw new HttpError(400, "Choose one of the options.");
  }
  poll.votes[user.id] = body.option;
  publish({
    type: "poll.voted",
    messageId: params.id,
    userId: user.id,
    option: body.option,
  });
}

function retractVote({ params, user }) {
  const poll = getOpenPoll(getWritableMessage(params.id, user));
  if (!(user.id in poll.votes)) {
    throw new HttpError(409, "You have not voted.");
  }
  delete poll.votes[user.id];
  publish({
    type: "poll.voteRetracted",
    messageId: params.id,
    userId: user.id,
  });
}

function closePoll({ params, user }) {
  const poll = getOpenPoll(getOwnMessage(params.id, user));
  if (Object.keys(poll.votes).length === 0) {
    throw new HttpError(409, "Nobody has voted yet.");
  }
  poll.closed = true;
  publish({ type: "poll.closed", messageId: params.id });
}

function describeResult(poll) {
  const votes = Object.values(poll.votes);
  const counts = poll.options.map(
    (_, index) => votes.filter((vote) => vote === index).length,
  );
  const best = Math.max(...counts);
  const winners = poll.options.filter((_, index) => counts[index] === best);
  return `${winners.join(" and ")} won with ${best} of ${votes.length} votes`;
}

function announceResult({ params, user }) {
  const message = getOwnMessage(params.id, user);
  if (!message.poll?.closed || message.poll.announced) {
    throw new HttpError(409, "There is no new result to announce.");
  }
  message.poll.announced = true;
  publish({ type: "poll.announced", messageId: message.id });
  createMessage(getChannel(message.channelId), user, {
    text: `Poll result: ${describeResult(message.poll)}.`,
  });
}

export function pollRoutes(router) {
  router.add("POST", "/api/channels/:id/polls", createPoll);
  router.add("PUT", "/api/polls/:id/vote", castVote);
  router.add("DELETE", "/api/polls/:id/vote", retractVote);
  router.add("POST", "/api/polls/:id/close", closePoll);
  router.add("POST", "/api/polls/:id/announce", announceResult);
}

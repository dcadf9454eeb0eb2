import { getChannel } from "../access.js";
import { publish } from "../realtime.js";
import { db, insert, removeWhere } from "../store.js";

function starChannel({ params, user }) {
  const channel = getChannel(params.id);
  const starred = db.stars.some(
    (star) => star.userId === user.id && star.channelId === channel.id,
  );
  if (!starred) {
    const star = insert("stars", { userId: user.id, channelId: channel.id });
    publish({ type: "star.added", star }, user.id);
  }
}

function unstarChannel({ params, user }) {
  const channel = getChannel(params.id);
  removeWhere(
    "stars",
    (star) => star.userId === user.id && star.channelId === channel.id,
  );
  publish({ type: "star.removed", channelId: channel.id }, user.id);
}

export function starRoutes(router) {
  router.add("PUT", "/api/channels/:id/star", starChannel);
  router.add("DELETE", "/api/channels/:id/star", unstarChannel);
}

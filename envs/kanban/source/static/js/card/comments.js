import { api } from "../api.js";
import { h, section } from "../dom.js";
import { formatDate } from "../format.js";
import { editInPlace, field, form, submitButton } from "../forms.js";
import { refresh } from "../router.js";
import { toast } from "../toast.js";

function commentRow(comment) {
  const byline = `${comment.username} on ${formatDate(comment.created_on)}`;
  const content = h(
    "div",
    { class: "row" },
    h("p", { class: "prose grow" }, comment.body),
    h(
      "button",
      { class: "quiet", "aria-label": "Edit comment", onclick: startEditing },
      "Edit",
    ),
    h(
      "button",
      {
        class: "quiet",
        "aria-label": "Delete comment",
        onclick: deleteComment,
      },
      "Delete",
    ),
  );

  async function saveComment(values) {
    await api("PUT", `/comments/${comment.id}`, values);
    await refresh();
    toast("Comment updated");
  }

  function startEditing() {
    editInPlace(content, {
      fields: field(
        "Comment text",
        h("textarea", { name: "body", rows: 2 }, comment.body),
      ),
      submit: "Save comment",
      save: saveComment,
    });
  }

  async function deleteComment() {
    if (!confirm("Delete this comment?")) {
      return;
    }
    await api("DELETE", `/comments/${comment.id}`);
    await refresh();
    toast("Comment deleted");
  }

  return h(
    "li",
    { class: "note" },
    h("p", { class: "muted" }, comment.edited ? `${byline} (edited)` : byline),
    content,
  );
}

export function commentsSection(card) {
  async function postComment(values) {
    await api("POST", `/cards/${card.id}/comments`, values);
    await refresh();
  }
  return section(
    "Comments",
    form(
      { class: "row wrap" },
      postComment,
      h("textarea", {
        id: "new-comment",
        class: "grow",
        name: "body",
        rows: 2,
        "aria-label": "Write a comment",
        placeholder: "Write a comment",
      }),
      submitButton("Post comment"),
    ),
    card.comments.length > 0 &&
      h("ul", { class: "stack" }, card.comments.map(commentRow)),
  );
}

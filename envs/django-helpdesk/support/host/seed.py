"""Creates the tables, with two staff, two queues, a few tickets and a knowledge base."""

from datetime import timedelta

import django
from django.apps import apps
from django.core.management import call_command
from django.utils import timezone

# Title, queue, owner, status, priority, submitter, age in days, days until it is due.
TICKETS = [
    ("Radiator is cold", "building", None, 1, 2, "dana", 72, 3),
    ("Window will not close", "building", None, 1, 3, "eli", 45, 6),
    ("Lift stops between floors", "building", None, 1, 1, "farah", 24, 10),
    ("Printer jams daily", "computers", "morgan", 1, 4, "dana", 20, 18),
    ("Keyboard misses letters", "computers", "robin", 1, 5, "morgan", 17, 40),
    ("Screen flickers", "computers", "robin", 3, 3, "morgan", 53, 8),
]
REPLIES = {
    "Visit planned": "A technician will call on you this week.",
    "Photo wanted": "Please send us a picture of the fault.",
    "Parts ordered": "We are waiting for a delivery.",
}
ARTICLES = {
    "Lost badge": "Reception prints a new one.",
    "Bicycle parking": "The racks are behind the canteen.",
    "Guest network": "Ask your host for a voucher.",
}


def objects(name: str):
    return apps.get_model(name if "." in name else f"helpdesk.{name}").objects


django.setup()
call_command("migrate", verbosity=0)
objects("EmailTemplate").exclude(locale="en").delete()
objects("sites.Site").update(domain="localhost:8000")
users = {
    name: objects("auth.User").create_superuser(name, f"{name}@example.com", "copper-kettle-41")
    for name in ("morgan", "robin")
}
queues = {
    slug: objects("Queue").create(
        title=slug.title(),
        slug=slug,
        allow_public_submission=True,
        enable_notifications_on_email_events=True,
    )
    for slug in ("building", "computers")
}
now = timezone.now().replace(minute=0, second=0, microsecond=0)
for title, queue, owner, status, priority, submitter, age, due in TICKETS:
    ticket = objects("Ticket").create(
        title=title,
        description=f"{submitter.title()} reports this from the second floor.",
        queue=queues[queue],
        assigned_to=users.get(owner),
        status=status,
        resolution="The cable was loose." if status == 3 else None,
        priority=priority,
        submitter_email=f"{submitter}@example.com",
        due_date=now + timedelta(days=due, hours=12),
    )
    # Ages are shown in whole days, so each lies well between two of them.
    created = now - timedelta(days=age, hours=12)
    modified = created + timedelta(days=5)
    objects("Ticket").filter(pk=ticket.pk).update(created=created, modified=modified)
for name, body in REPLIES.items():
    objects("PreSetReply").create(name=name, body=body)
category = objects("KBCategory").create(
    name="Office",
    title="Around the office",
    slug="office",
    description="Doors, desks and networks.",
    queue=queues["building"],
)
for order, (title, answer) in enumerate(ARTICLES.items()):
    objects("KBItem").create(
        category=category, title=title, question="What do I do?", answer=answer, order=order
    )

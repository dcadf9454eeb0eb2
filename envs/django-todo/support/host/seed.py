"""Creates the database, with one group, two users and a few tasks."""

import django
from django.apps import apps
from django.core.management import call_command

LISTS = {
    "Tickets": ["Replace the hallway bulb"],
    "Garden": ["Clear the gutter", "Return the ladder", "Turn the compost"],
}

django.setup()
call_command("migrate", verbosity=0)
model = apps.get_model
group = model("auth.Group").objects.create(name="Workshop")
planner, helper = (
    model("auth.User").objects.create_user(
        name, f"{name}@example.com", "copper-kettle-41", first_name=name.title(), is_staff=True
    )
    for name in ("planner", "helper")
)
group.user_set.add(planner, helper)
for name, titles in LISTS.items():
    tasks = model("todo.TaskList").objects.create(name=name, slug=name.lower(), group=group)
    for priority, title in enumerate(titles):
        task = model("todo.Task").objects.create(
            title=title, task_list=tasks, created_by=planner, priority=priority
        )
        task.assigned_to.add(helper if priority % 2 else planner)

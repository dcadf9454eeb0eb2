"""Creates the database and the search index: a small shop that has had two orders."""

import itertools
import shutil
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import django
from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.utils import timezone
from oscar.core.loading import get_class
from oscar.core.prices import Price

PRODUCTS = [  # Title, type, category, price, number in stock.
    ("Copper teapot", "Homeware", "Kitchen", "24.50", 12),
    ("Storm lantern", "Homeware", "Outdoors", "38.00", 0),
    ("Pocket atlas", "Book", "Outdoors", "9.75", 4),
]


def make(model, /, **values):
    return apps.get_model(model).objects.create(**values)


def person(first, last, **flags):
    email = f"{first.lower()}@example.com"
    return apps.get_model("auth.User").objects.create_user(
        first.lower(), email, "copper-kettle-41", first_name=first, last_name=last, **flags
    )


def order(user, street, *products):
    basket = make("basket.Basket", owner=user)
    basket.strategy = get_class("partner.strategy", "Default")()
    for product in products:
        basket.add_product(product, 2)
    address = {"last_name": user.last_name, "line1": street, "postcode": "N1 9GU", "country": uk}
    make("address.UserAddress", user=user, **address)
    free, cost = Price("GBP", Decimal(0), tax=Decimal(0)), basket.total_excl_tax
    get_class("order.utils", "OrderCreator")().place_order(
        basket,
        Price("GBP", cost, cost),
        get_class("shipping.methods", "Free")(),
        free,
        user=user,
        shipping_address=make("order.ShippingAddress", **address),
    )
    basket.submit()


# However long seeding takes, all of it happened within a moment, a day before the shop wakes.
opened, ticks = timezone.now().replace(minute=0, second=0, microsecond=0), itertools.count()
timezone.now = lambda: opened + timedelta(microseconds=next(ticks))
django.setup()
settings.MIGRATION_MODULES = {config.label: None for config in apps.get_app_configs()}
call_command("migrate", run_syncdb=True, verbosity=0)
Path(settings.MEDIA_ROOT).mkdir()
shutil.copy("/app/oscar/static/oscar/img/image_not_found.jpg", settings.MEDIA_ROOT)

uk = make(
    "address.Country", iso_3166_1_a2="GB", printable_name="United Kingdom", is_shipping_country=True
)
keeper = person("Keeper", "Marsh", is_staff=True, is_superuser=True)
robin = person("Robin", "Thorne")
partner = make("partner.Partner", name="Harbour Supply")
kinds = {name: make("catalogue.ProductClass", name=name) for name in ("Book", "Homeware")}
add_category = get_class("catalogue.categories", "create_from_breadcrumbs")
stock = []
for number, (title, kind, category, price, count) in enumerate(PRODUCTS, 7001):
    product = make("catalogue.Product", title=title, upc=str(number), product_class=kinds[kind])
    product.categories.add(add_category(category))
    make(
        "partner.StockRecord",
        product=product,
        partner=partner,
        partner_sku=f"HS-{number}",
        price=Decimal(price),
        num_in_stock=count,
        low_stock_threshold=3,
    )
    stock.append(product)
teapot, lantern, atlas = stock

order(keeper, "4 Quay Street", teapot, atlas)
order(robin, "19 Mill Lane", teapot)
make("order.ShippingEventType", name="Dispatched")
make("order.PaymentEventType", name="Paid")
for user, title, score in ((robin, "Pours well", 5), (person("Sam", "Okoro"), "Dents easily", 2)):
    review = {"title": title, "score": score, "body": "In daily use since the autumn."}
    make("reviews.ProductReview", product=teapot, user=user, **review)
make("customer.ProductAlert", product=lantern, user=robin)
make("communication.Notification", recipient=keeper, subject="Welcome", body="The shop is open.")
make(
    "communication.CommunicationEventType",
    code="PASSWORD_CHANGED",
    name="Password changed",
    category="User related",
    email_subject_template="Your password has changed",
    email_body_template="Tell us if this was not you.",
    email_body_html_template="Tell us if this was not you.",
)

everything = make("offer.Range", name="Everything", includes_all_products=True)
now = timezone.now()
for name, kind, least in (("Bulk saver", "Site", 5), ("Newsletter treat", "Voucher", 1)):
    offer = make(
        "offer.ConditionalOffer",
        name=name,
        offer_type=kind,
        condition=make("offer.Condition", range=everything, type="Count", value=least),
        benefit=make("offer.Benefit", range=everything, type="Percentage", value=10),
    )
period = {"start_datetime": now, "end_datetime": now + timedelta(days=300)}
make("voucher.Voucher", name="Newsletter", code="NEWS10", **period).offers.add(offer)

call_command("rebuild_index", interactive=False, verbosity=0)
connection.cursor().execute("VACUUM")

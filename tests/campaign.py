"""A scripted campaign with known effects. Run as a module, it makes one at full size.

Of Acme's ads, the first is a better creative and the second is zapped. Prime time is a better
daypart for every ad. Nothing else differs: no other ad, channel, programme, region, length or day.
"""

import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

import hpe
from tests import scripted

BRANDS = ["Acme", "Borealis", "Cinnabar", "Dunmore", "Elmwood", "Foxglove"]
THEMES = ["Surf", "Small print", "Kitchen", "Road trip", "Family", "Night shift", "Garden", "Choir"]
BETTER, ZAPPED, ZAP_S = "ACM-0", "ACM-1", 4
USUAL, BETTER_CREATIVE, BETTER_DAYPART, ZAPPING_HOMES = 0.45, 0.3, 0.18, 0.85
FIRST_DAY, PROGRAMME_S, LOOK_S = datetime(2026, 3, 2, tzinfo=UTC), 10, 3
HOURS = {14: 0.0, 21: BETTER_DAYPART}


def _ads(brands, each, lengths_s):
    rows = [
        {"ad_id": f"{brand[:3].upper()}-{n}", "name": f"{brand} {THEMES[n]}", "brand": brand}
        | {"duration": lengths_s[n // 2 % 2], "cost": f"£{500 + 1111 * number + 10 * n}"}
        for number, brand in enumerate(BRANDS[:brands])
        for n in range(each)
    ]
    return pd.DataFrame(rows).assign(impressions=100_000)


def _script(rng, chances):
    """Looks last some seconds, and begin at a different moment for each viewer."""
    draws = rng.random(len(chances) // LOOK_S + 2).repeat(LOOK_S)[rng.integers(LOOK_S) :]
    away = rng.choice(["s", "d"], len(draws) // 30 + 1).repeat(30)[: len(chances)]
    return "".join(np.where(draws[: len(chances)] < chances, "a", away))


def make(folder, homes=120, brands=6, each=8, days=6, lengths_s=(10, 20), seed=0):
    """Write the store and its logs. Each home watches one afternoon and one evening."""
    rng, ads, breaks = np.random.default_rng(seed), _ads(brands, each, lengths_s), {}
    for day, hour, channel in ((d, h, c) for d in range(days) for h in HOURS for c in "12"):
        began = FIRST_DAY + timedelta(days=day, hours=hour)
        order = ads.sample(frac=1, random_state=rng)
        order["offset_s"] = PROGRAMME_S + order.duration.cumsum() - order.duration
        breaks[day, hour, channel] = order.assign(
            start=[(began + timedelta(seconds=s)).isoformat() for s in order.offset_s],
            channel=f"TV{channel}",
            programme=rng.choice(["News", "Film", "Quiz"], len(order)),
        )
    recordings, tuning = [], []
    for number in range(homes):
        home, habit = f"home-{number:04}", rng.normal(0, 0.1)
        stated = {"household_id": home, "weight": round(rng.lognormal(0, 0.3), 2)}
        stated["utc_offset_s"] = 0.0
        contact = f"Panellist {max(number, 1)}"  # two homes share one
        stated["segments"] = {"region": ["North", "South"][number % 2], "contact": contact}
        for hour, gain in HOURS.items():
            day, channel = int(rng.integers(days)), str(rng.choice(["1", "2"]))
            order, began = breaks[day, hour, channel], FIRST_DAY + timedelta(days=day, hours=hour)
            of_ads = np.repeat(BETTER_CREATIVE * (order.ad_id == BETTER), order.duration)
            chances = USUAL + habit + gain + np.pad(of_ads, PROGRAMME_S)
            scripts = [_script(rng, chances) for _ in range(1 + (rng.random() < 0.3))]
            recordings.append((f"{home}-{hour}", *scripts, stated | {"start": began.isoformat()}))
            zapped = order[order.ad_id == ZAPPED].iloc[0]
            edges = [0, len(chances)]
            if rng.random() < ZAPPING_HOMES:
                edges[1:1] = [zapped.offset_s + ZAP_S, zapped.offset_s + zapped.duration]
            times = [(began + timedelta(seconds=int(s))).isoformat() for s in edges]
            tuned = [f"TV{channel}", "Radio", f"TV{channel}"]
            tuning += [(home, *row) for row in zip(tuned, times, times[1:], strict=False)]
    store = scripted.make(folder / "store", *recordings)
    pd.concat(breaks.values()).drop(columns="offset_s").to_csv(folder / "ads.csv", index=False)
    columns = ["household", "channel", "from", "to"]
    pd.DataFrame(tuning, columns=columns).to_csv(folder / "tuning.csv", index=False)
    return hpe.aggregate(store, ads=folder / "ads.csv", tuning=folder / "tuning.csv").store


if __name__ == "__main__":
    make(Path(sys.argv[1]))

"""Works out the capacity table of docs/operations.md from the page's own inputs and arithmetic."""

import math
import re

from tests.deploy.manual import PAGE, section


def worked_out(text):
    inputs = {name: float(value) for name, value in re.findall(r"^\| `(\w+)` \| ([\d.]+) \|", text, re.MULTILINE)}
    sizes = re.search(r"\| Arithmetic \|(.*)\|", text)[1].replace(",", "").split("|")
    columns = [inputs | {"n": int(size), "ceil": math.ceil} for size in sizes]

    def fill(row):
        values = [eval(row["formula"], column) for column in columns]
        if named := re.search(r"`(\w+)`", row["label"]):
            for column, value in zip(columns, values, strict=True):
                column[named[1]] = value
        cells = (f"{value:,.0f}" if value >= 10 else f"{value:.2g}" for value in values)
        return f"| {row['label']} | `{row['formula']}` | {' | '.join(cells)} |"

    return re.sub(r"^\| (?P<label>[^|]+) \| `(?P<formula>[^`|]+)` \|.*", fill, text, flags=re.MULTILINE)


if __name__ == "__main__":
    text = section("Capacity")
    PAGE.write_text(PAGE.read_text().replace(text, worked_out(text)))

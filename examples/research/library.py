"""What the researchers can look up. The town and its figures are made up."""

ARTICLES = {
    "Solar survey": "Solar panels on Eastwick's roofs would give 4 GWh a year, but almost nothing in winter.",
    "Wind mast log": "Two wind turbines on the ridge would give 11 GWh a year, most of it in winter.",
    "River study": "A hydro plant at the old mill would give a steady 1 GWh a year.",
    "Meter readings": "Eastwick's demand is 14 GWh a year, and peaks in January.",
}

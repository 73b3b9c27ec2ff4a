"""A run as one HTML file of at most 10 MB that needs nothing else. Start at `page.py`.

For example:

    run = load_run("run")
    write_report(run, open_dataset(run.dataset_path), Path("report.html"))
"""

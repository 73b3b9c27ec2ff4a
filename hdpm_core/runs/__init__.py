"""Training into a run folder, with checkpoints, on one computer or a cluster.

`training.train` keeps a run on disk, and `run_folder.load_run` opens it. `project_runs` has the runs of a
dataset's project. `fit.fit` writes no file:

    data = TrainingData.of(dataset.training_images(), ["fish"], Monitor())
    model = fit(data, Settings("quick")).model
"""

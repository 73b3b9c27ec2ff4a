"""Detections and models, in the files that other programs read.

`exporting.py` writes the detections of images, `video.py` those of frames, and `onnx_file.py` a model. Rows
count VOC pixels from 1. A new format for detections is a line in `forms.EXPORTS` and a writer in
`exporting.py`.

    predictions = list(detect_images(model, [Photo(Path("a.jpg"))], DetectOptions(), Monitor()))
    export_detections(Results(predictions, model.thresholds, model.calibrated), Path("a.csv"), "csv")
"""

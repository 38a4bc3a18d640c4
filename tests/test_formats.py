"""Tables, LabelMe and CVAT as labels; tables, YOLO's text files and MIDOG's points as predictions."""

import shutil

import numpy as np
import openpyxl
import pytest
from helpers import load, make_yolo, read, read_json, settings, write, write_image
from sklearn import metrics as sk

from bench.core.errors import UserError
from bench.data.cell_table import number_in
from bench.data.loading import read_dataset

BOXES = {"a.png": [("blast", 10, 20, 30, 60), ("red cell", 50, 10, 70, 30)], "b.png": [("blast", 5, 5, 25, 25)]}


@pytest.fixture
def folder(tmp_path):
    for seed, name in enumerate(BOXES):
        write_image(tmp_path / "set/images" / name, seed)
    return tmp_path / "set"


def boxes_of(dataset):
    return {
        sample.image.path.name: [
            (dataset.classes[k], *box) for k, box in zip(sample.boxes.classes, sample.boxes.xyxy.round(3), strict=True)
        ]
        for sample in dataset.samples
    }


def as_typed(path, *overrides):
    return read_dataset(settings(f"dataset={path}", *overrides))


def write_table(folder, header="file,label,x1,y1,x2,y2", row="{file},{label},{x1},{y1},{x2},{y2}"):
    lines = [
        row.format(file=file, label=label, x1=x1, y1=y1, x2=x2, y2=y2, w=x2 - x1, h=y2 - y1, **shares(x1, y1, x2, y2))
        for file, boxes in BOXES.items()
        for label, x1, y1, x2, y2 in boxes
    ]
    return write(folder / "labels.csv", "\n".join([header, *lines]))


def shares(x1, y1, x2, y2):
    return {"cx": (x1 + x2) / 200, "cy": (y1 + y2) / 160, "sw": (x2 - x1) / 100, "sh": (y2 - y1) / 80}


def write_workbook(folder):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the study"])
    sheet = book.create_sheet()
    for row in (["Marrow, 2024"], [], ["Image", "Cell type", "xmin", "ymin", "xmax", "ymax"]):
        sheet.append(row)
    for file, boxes in BOXES.items():
        for box in boxes:
            sheet.append([file, *box])
    book.save(folder / "labels.xlsx")
    return folder / "labels.xlsx"


def write_labelme(folder):
    shapes = {
        "a": [
            {"label": "blast", "shape_type": "polygon", "points": [[10, 40], [20, 20], [30, 40], [20, 60]]},
            {"label": "red cell", "shape_type": "circle", "points": [[60, 20], [66, 28]]},
        ],
        "b": [{"label": "blast", "shape_type": "rectangle", "points": [[25, 25], [5, 5]]}],
    }
    for name, drawn in shapes.items():
        content = {"shapes": drawn, "imagePath": "..\\old\\renamed.png", "imageWidth": 100, "imageHeight": 80}
        write(folder / f"images/{name}.json", content)
    return folder


def write_cvat(folder):
    text = """<annotations><version>1.1</version>
      <image id="0" name="a.png" width="100" height="80">
        <box label="blast" xtl="0" ytl="30" xbr="40" ybr="50" rotation="90"/>
        <ellipse label="red cell" cx="60" cy="20" rx="10" ry="10"/>
      </image>
      <image id="1" name="b.png" width="100" height="80"><polygon label="blast" points="5,5;25,9;9,25"/></image>
    </annotations>"""
    return write(folder / "annotations.xml", text)


WRITERS = [("csv", write_table), ("csv", write_workbook), ("labelme", write_labelme), ("cvat", write_cvat)]


@pytest.mark.parametrize(("kind", "write_labels"), WRITERS)
def test_every_format_gives_the_same_boxes_by_its_name_by_its_path_and_zipped(folder, kind, write_labels):
    path = write_labels(folder)
    archive = shutil.make_archive(folder, "zip", folder.parent, folder.name)
    for dataset in (read(kind, path), as_typed(path), as_typed(folder), as_typed(archive)):
        assert boxes_of(dataset) == BOXES


@pytest.mark.parametrize(("kind", "write_labels"), WRITERS)
@pytest.mark.parametrize("wrong", ["yolo", "voc", "coco", "folders", "csv", "labelme", "cvat"])
def test_the_wrong_reader_names_the_right_one(folder, kind, write_labels, wrong):
    if wrong != kind:
        with pytest.raises(UserError, match=f"Use dataset={kind}"):
            read(wrong, write_labels(folder))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("filename,width,height,class,xmin,ymin,xmax,ymax", "{file},100,80,{label},{x1},{y1},{x2},{y2}"),
        ("image;category;x;y;w;h", "C:\\photos\\{file};{label};{x1},0;{y1},0;{w},0;{h},0"),
        ("image_id,label,bbox", '{file},{label},"[{x1}, {y1}, {w}, {h}]"'),
        ("file\tclass\tx_center\ty_center\twidth\theight", "{file}\t{label}\t{cx}\t{cy}\t{sw}\t{sh}"),
    ],
)
def test_boxes_may_be_corners_sizes_or_shares(folder, header, row):
    assert boxes_of(read("csv", write_table(folder, header, row))) == BOXES


@pytest.mark.parametrize("text", ["1230.25", "1230,25", "1,230.25", "1.230,25", "1\xa0230,25", "1'230.25"])
def test_a_number_may_have_its_thousands_marked(text):
    assert number_in(text, "here") == 1230.25


def test_templates_name_files_and_patients_and_an_id_gives_no_class_away(tmp_path):
    write_image(tmp_path / "odd/A_007.png"), write_image(tmp_path / "normal/B_012.png", 1)
    table = write(tmp_path / "t.csv", "set,uid,slide,Is odd?\nA,7.0,1,True\nB,12,1,False\n")
    columns = "dataset.columns={file:{set}_{uid:03d}.png,label:Is odd?,patient:{set}_{slide},lab:set}"
    dataset = as_typed(table, columns)
    found = [(sample.id, dataset.classes[sample.label], sample.group, sample.domain) for sample in dataset.samples]
    assert found == [("A_007.png", "True", "A_1", "A"), ("B_012.png", "False", "B_1", "B")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,label\na.png,x\nc.png,y", "line 3: there is no image c.png"),
        ("file,label\na.png,x\na.png,y", "line 3: gives a.png a second class"),
        ("file,label,patient\na.png,x,1\nb.png,y,", "line 3: b.png has no patient"),
        ("file,label,split\na.png,x,holdout", "line 2: its split 'holdout'"),
        ("file,label,x1,y1,x2\na.png,x,1,1,5", "lacks y2"),
        ("file,label,x1,y1,x2,y2\na.png,x,1,1,5,five", "line 2: 'five' should be a number"),
        ("file,patient,grade\na.png,1,x", "says that it is the label"),
    ],
)
def test_a_faulty_table_gets_its_line_and_cause(folder, text, message):
    with pytest.raises(UserError, match=message):
        read("csv", write(folder / "labels.csv", text))


def test_a_path_alone_finds_older_formats_and_takes_a_named_table_for_patients(tmp_path):
    assert len(as_typed(make_yolo(tmp_path / "yolo")).samples) == 8
    write_image(tmp_path / "cells/x/a.png"), write_image(tmp_path / "cells/y/b.png", 1)
    write(tmp_path / "cells/patients.csv", "file,patient,source\na,P1,north\nb,P2,south")
    write(tmp_path / "cells/camera.json", {"software": "images", "images": 2})
    dataset = as_typed(tmp_path / "cells", "dataset.metadata=patients.csv", "dataset.sources=patients.csv")
    assert [(it.label, it.group, it.domain) for it in dataset.samples] == [(0, "P1", "north"), (1, "P2", "south")]
    with pytest.raises(UserError, match=r"absent\.csv"):
        read("folders", tmp_path / "cells", "dataset.sources=absent.csv")


@pytest.fixture
def scored(bench, tmp_path):
    def score(predictions, *keys):
        shutil.rmtree(tmp_path / "scores", ignore_errors=True)
        bench("score", f"predictions={predictions}", *keys, f"out={tmp_path / 'scores'}")
        return read_json(tmp_path / "scores/metrics.json")["test"]

    return score


def test_boxes_score_alike_as_a_table_and_as_yolo_text(scored, tmp_path):
    data = f"dataset={make_yolo(tmp_path / 'yolo')}"
    write(tmp_path / "texts/test0.txt", "0 0.5 0.5 0.2 0.25 0.9\n1 0.2 0.2 0.1 0.1 0.8\n")
    table = "file,class,score,x1,y1,x2,y2\ntest0.jpg,a,0.9,40,30,60,50\ntest0,B,0.8,15,12,25,20\n"
    of_texts, of_table = scored(tmp_path / "texts", data), scored(write(tmp_path / "found.csv", table), data)
    assert (of_texts["precision"], of_texts["recall"]) == (0.5, 0.5)
    assert of_table == of_texts


def test_a_table_of_probabilities_scores_as_in_scikit_learn_and_its_labels_are_not_taken_for_calls(
    bench, scored, tmp_path
):
    true = np.arange(20) % 2
    odd = (0.3 * true + np.random.default_rng(0).uniform(0, 0.7, 20)).round(4)
    names = [write_image(tmp_path / "cells" / ("even", "odd")[k] / f"{at}.png", at).name for at, k in enumerate(true)]
    rows = "".join(f"{name},{('even', 'odd')[k]},{p}\n" for name, k, p in zip(names, true, odd, strict=True))
    data = [f"dataset={tmp_path / 'cells'}", "split=all"]
    scores = scored(write(tmp_path / "p.csv", f"file,label,p_odd\n{rows}"), *data)
    assert (scores["accuracy"], scores["auroc"]) == pytest.approx(
        (sk.accuracy_score(true, odd > 0.5), sk.roc_auc_score(true, odd))
    )
    unclear = write(tmp_path / "q.csv", f"file,label,probability\n{rows}")
    assert "seem to be the labels" in bench("score", f"predictions={unclear}", *data, fails=True)


@pytest.mark.parametrize("unit", [1, 0.0005], ids=["pixels", "millimetres"])
@pytest.mark.parametrize("layout", ["a folder each", "one mapping", "jobs"])
def test_midog_points_are_scored_by_the_challenges_rule(scored, frames, tmp_path, unit, layout):
    samples, by_image = load(*frames).split("test"), {}
    for sample in samples:
        centres = (sample.boxes.xyxy[:, :2] + sample.boxes.xyxy[:, 2:]) / 2 + 10  # 7.1 µm off
        points = [{"point": [*(unit * xy), 0], "probability": 0.3, "name": "mitotic figure"} for xy in centres]
        points[0]["name"] = "non-mitotic figure"
        by_image[sample.id] = {"type": "Multiple points", "points": points}
    path = tmp_path / "points.json"
    if layout == "a folder each":
        path = tmp_path / "outputs"
        for name, content in by_image.items():
            write(path / name / "output/mitotic-figures.json", content)
    elif layout == "jobs":
        write(path, [{"inputs": [{"image": {"name": n}}], "outputs": [{"value": v}]} for n, v in by_image.items()])
    else:
        write(path, by_image)
    scores, cells = scored(path, *frames, "dataset.hit_radius=7.5"), sum(len(sample.boxes) for sample in samples)
    assert (scores["precision"], scores["recall"]) == pytest.approx((1, 1 - len(samples) / cells))

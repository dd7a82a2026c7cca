import json

import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.sql.functions import spark_partition_id

import sparkgenre
from sparkgenre.files.read_ahead import open_each
from tests.conftest import SMALL_RECIPE


@pytest.mark.end_to_end
def test_every_interface_gives_the_same_tags(spark, cli, model, unseen, tmp_path):
    paths = sorted(map(str, unseen.glob("*/*.wav")))
    frame = spark.createDataFrame([(path,) for path in paths], ["path"])
    cli("tag", unseen, "--model", model, "--table", tmp_path / "tags")
    Pipeline(stages=[sparkgenre.GenreTagger(model)]).fit(frame).save(str(tmp_path / "pipeline"))
    answers = [
        sparkgenre.read_tags(spark, tmp_path / "tags").collect(),
        sparkgenre.tag(frame, model).collect(),
        PipelineModel.load(str(tmp_path / "pipeline")).transform(frame).collect(),
        map(json.loads, cli("predict", *paths, "--model", model, "--json").splitlines()),
    ]
    tags = [{row["path"]: (row["genre"], row["confidence"]) for row in answer} for answer in answers]
    assert len(tags[0]) == 8
    assert all(each == tags[0] for each in tags)


def test_tag_keeps_the_callers_rows_and_columns(spark, model, unseen):
    given = [(str(unseen / "piano/06.wav"), "jazz", {"a": [1]}), ("/absent.mp3", None, {}), (None, "pop", None)]
    frame = spark.createDataFrame(given, "file string, genre string, `a.b` map<string, array<int>>")
    with pytest.raises(sparkgenre.InputError, match="already has genre"):
        sparkgenre.tag(frame, model, path_column="file")
    tagged = sparkgenre.tag(frame, model, path_column="file", prefix="new_", timeline=True).collect()
    assert [tuple(row)[:3] for row in tagged] == given
    assert [row.new_status for row in tagged] == ["ok", "unavailable", "unreadable"]
    assert tagged[0].new_genre == tagged[0].new_top[0].genre == tagged[0].new_timeline[0].genre == "piano"


def test_a_dataframe_of_one_partition_is_tagged_on_every_core(spark, model):
    paths = [(f"/absent/{number}.mp3",) for number in range(40)]
    tagged = sparkgenre.tag(spark.createDataFrame(paths, ["path"]).coalesce(1), model)
    rows = tagged.select("path", spark_partition_id()).collect()
    assert sorted(row[:1] for row in rows) == sorted(paths)
    assert len({row[1] for row in rows}) >= spark.sparkContext.defaultParallelism > 1


def test_tag_runs_nothing_before_an_action(spark, model):
    failing = spark.range(4).selectExpr("cast(raise_error(concat('ran ', id)) AS string) AS path").orderBy("path")
    tagged = sparkgenre.tag(failing, model)
    with pytest.raises(Exception, match=r"ran \d"):
        tagged.collect()


def test_a_model_is_trained_from_a_dataframe(spark, library, unseen, tmp_path):
    labelled = spark.createDataFrame([(str(p), [p.parent.name]) for p in library.glob("*/*.wav")], ["path", "genre"])
    trained = sparkgenre.train(labelled, tmp_path / "model", recipe=SMALL_RECIPE, settings={"seed": 3})
    assert sparkgenre.Model.load(tmp_path / "model").id == trained.id
    assert trained.predict(unseen / "techno/07.wav").genre == "techno"


@pytest.mark.end_to_end
def test_a_notebook_keeps_a_table_and_reads_its_vectors(spark, model, unseen, tmp_path):
    paths, table = sorted(map(str, unseen.glob("*/06.wav"))), tmp_path / "tags"
    frame = spark.createDataFrame([(path, n, {"a": 1}) for n, path in enumerate(paths)], ["File", "track_id", "a.b"])
    summary = sparkgenre.tag_library(frame, model, table, columns={"path": "File"})
    assert (summary.processed, summary.by_status) == (4, {"ok": 4})
    assert sparkgenre.tag_library(unseen, model, table, dry_run=True).unchanged == 4
    rows = sorted(sparkgenre.read_vectors(spark, table).collect())
    loaded = sparkgenre.Model.load(model)
    assert [(row.path, row.track_id) for row in rows] == [(path, str(n)) for n, path in enumerate(paths)]
    assert [row.vector for row in rows] == [loaded.listen(file).vector.tolist() for file in open_each(paths)]
    with pytest.raises(sparkgenre.InputError, match="no such option: retagg"):
        sparkgenre.tag_library(unseen, model, table, retagg=True)

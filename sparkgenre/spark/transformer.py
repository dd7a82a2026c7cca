"""Tagging as a stage of a `pyspark.ml` pipeline."""

import os

from pyspark.ml import Transformer
from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.param.shared import HasInputCol
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame

from sparkgenre.errors import InputError
from sparkgenre.files.spelling import Location
from sparkgenre.spark.dataframes import tag


class GenreTagger(Transformer, HasInputCol, DefaultParamsReadable, DefaultParamsWritable):
    """Adds the columns of `sparkgenre.tag`. A saved pipeline holds the model's location, not the model."""

    model: Param[str] = Param(Params._dummy(), "model", "the model's folder", TypeConverters.toString)
    prefix: Param[str] = Param(Params._dummy(), "prefix", "put before each added column", TypeConverters.toString)

    def __init__(self, model: Location | None = None, *, inputCol: str = "path", prefix: str = "") -> None:  # noqa: N803
        super().__init__()
        if not isinstance(model, str | os.PathLike | None):
            raise InputError("GenreTagger takes a model's folder, so that a pipeline can be saved")
        self._set(model=model and os.fspath(model), inputCol=inputCol, prefix=prefix)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        model, prefix = self.getOrDefault(self.model), self.getOrDefault(self.prefix)
        if not model:
            raise InputError("GenreTagger has no model; give it a model's folder")
        return tag(dataset, model, path_column=self.getInputCol(), prefix=prefix)

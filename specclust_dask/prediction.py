"""A model from a finished pipeline, and results for new rows from a model."""

from dataclasses import replace

import numpy as np

from specclust_dask.blocks.collect import collect
from specclust_dask.blocks.reduce import take
from specclust_dask.errors import InputError
from specclust_dask.inputs.arrays import open_array
from specclust_dask.inputs.dataset import Dataset
from specclust_dask.inputs.source import Source
from specclust_dask.outputs.model import Model
from specclust_dask.outputs.result import Result, diagnostics_of
from specclust_dask.pipeline import Pipeline
from specclust_dask.runtime.run import Run


def make_model(job: Pipeline) -> Model:
    """Some rows of the input, with their results. Only for a job that `checks.has_model`."""
    if job.embedding_only:
        (embedding, bounds), columns = job.embedding, []
        values = job.eigenvalues[1 : (job.settings.n_components or 2) + 1]
    else:
        result = job.cluster()
        embedding, bounds, values = result.embedding, result.bounds, result.eigenvalues
        columns = [result.labels, result.confidence]
    transform = frame = points = None
    if job.kind == "features":
        sample = job.sample()
        transform, frame, points = sample.transform, sample.frame, sample.points.get()
        kept = [take(blocks, bounds, sample.rows) for blocks in [embedding, *columns]]
        arrays = job.run.executor.gather(kept)
    else:
        lazy = not job.dataset.in_memory
        arrays = [collect(blocks, bounds, lazy) for blocks in [embedding, *columns]]
    figures, settings = job.run.diagnostics, replace(job.settings, assign_labels="auto")
    unit = figures["mean_degree"] if settings.laplacian == "unnormalized" else 1
    shrinkage = np.maximum((1 - values / unit) * (1 + figures["regularization"]), 0.1)
    fitted = values, shrinkage, figures.get("gamma"), len(figures.get("cluster_sizes", ()))
    return Model(settings, job.kind, transform, frame, points, *fitted, *arrays)


def predict(model: Model, dataset: Dataset, run: Run) -> Result:
    """Results for new rows, by Nyström extension."""
    from specclust_dask.outputs.extension import extend

    def compute() -> Result:
        source = model.transform.apply(dataset, run) if model.transform else _plain_source(dataset)
        return extend(model, source, run)

    result = run.stage("labels", {}, compute, save=False)
    return replace(result, diagnostics=diagnostics_of(run))


def _plain_source(dataset: Dataset) -> Source:
    """The values of new rows, for a model that was fitted without preprocessing."""
    if dataset.kind == "views":
        raise InputError("the model was fitted on one input, not on several")
    if dataset.kind != "table":
        return dataset.values
    try:
        return open_array(dataset.values.to_numpy(float))
    except ValueError as error:
        raise InputError(
            f"the model was fitted on an array, so it takes numbers only: {error}"
        ) from None

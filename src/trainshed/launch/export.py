"""`kind: export` -> Launch."""

from dataclasses import replace

from trainshed.launch.engine import common_config, launch_engine, source_for, weights_of
from trainshed.launch.model import Launch, LaunchContext
from trainshed.spec.export import ExportSpec


def launch_export(spec: ExportSpec, context: LaunchContext) -> Launch:
    model = weights_of(context, spec.model)
    if spec.base is not None:
        base = weights_of(context, spec.base)
        model = replace(model, base=base.base, revision=base.revision)
    config = common_config(spec, context) | spec.model_dump(include={"adapter_only", "dtype", "template"})
    return launch_engine(spec, context, "export", config | {"model": source_for(context, model)})

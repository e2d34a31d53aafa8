"""Any spec -> Launch."""

from dataclasses import replace

from trainshed.launch.confinement import with_mounts
from trainshed.launch.evaluation import launch_evaluation
from trainshed.launch.export import launch_export
from trainshed.launch.finetune import launch_finetune
from trainshed.launch.hooks import with_hooks
from trainshed.launch.inference import launch_inference
from trainshed.launch.model import Launch, LaunchContext
from trainshed.launch.training import launch_training
from trainshed.launch.watch import with_watch
from trainshed.spec.evaluation import EvaluationSpec
from trainshed.spec.export import ExportSpec
from trainshed.spec.inference import InferenceSpec
from trainshed.spec.parse import JobSpec
from trainshed.spec.training import TrainingSpec
from trainshed.spec.tuning import FinetuneSpec


def compile_launch(spec: JobSpec, context: LaunchContext) -> Launch:
    inputs, launch = context.inputs, with_hooks(_by_kind(spec, context), context)
    return replace(
        launch,
        replicas=tuple(with_watch(with_mounts(replica, context), spec, context) for replica in launch.replicas),
        image=inputs.image,
        user=spec.user,
        shared_memory_bytes=spec.shared_memory,
        annotations=spec.annotations,
        secrets=inputs.secrets,
        user_home=inputs.user_home,
        admitted=inputs.admitted,
        volumes=inputs.volumes,
    )


def _by_kind(spec: JobSpec, context: LaunchContext) -> Launch:
    match spec:
        case TrainingSpec():
            return launch_training(spec, context)
        case FinetuneSpec():
            return launch_finetune(spec, context)
        case EvaluationSpec():
            return launch_evaluation(spec, context)
        case InferenceSpec():
            return launch_inference(spec, context)
        case ExportSpec():
            return launch_export(spec, context)

# At run time these two are reached through `__path__`.
import migrations as migrations
import schema as schema

from ._analyses.gradients.gradient_map import GradientMap as GradientMap
from ._analyses.gradients.saved_maps import GradientMaps as GradientMaps
from ._analyses.pruning.draft import Draft as Draft
from ._api.assertions import assert_learns as assert_learns
from ._api.assertions import assert_matches as assert_matches
from ._api.edited import Edited as Edited
from ._api.learning_check import Trace as Trace
from ._api.page import Report as Report
from ._api.picture import Drawing as Drawing
from ._api.picture import ExplorerGraph as ExplorerGraph
from ._api.program import Program as Program
from ._api.repository import Repository as Repository
from ._api.results import Gradients as Gradients
from ._api.results import Slice as Slice
from ._api.split import Split as Split
from ._capture.paddle.executor import PaddleExecutor as PaddleExecutor
from ._capture.recording.tracer import Executor as Executor
from ._capture.recording.tracer import Tracer as Tracer
from ._capture.statements.arguments import Opaque as Opaque
from ._capture.statements.arguments import Symbol as Symbol
from ._capture.statements.arguments import TensorMeta as TensorMeta
from ._capture.statements.ir import StatementIR as StatementIR
from ._capture.statements.named_programs import NamedPrograms as NamedPrograms
from ._capture.statements.runtime_cache import RuntimeCache as RuntimeCache
from ._capture.statements.statement import Statement as Statement
from ._cluster.shards import ShardedRepository as ShardedRepository
from ._handles.graph import Block as Block
from ._handles.graph import Op as Op
from ._handles.graph import Value as Value
from ._model.errors import DatabaseError as DatabaseError
from ._model.errors import NotFound as NotFound
from ._model.errors import OpgraphError as OpgraphError
from ._model.errors import ReadOnlyError as ReadOnlyError
from ._model.errors import RenamedWarning as RenamedWarning
from ._model.errors import RuleWarning as RuleWarning
from ._model.errors import StaleWarning as StaleWarning
from ._model.errors import UnreadableFile as UnreadableFile
from ._model.errors import UnreadableWarning as UnreadableWarning
from ._model.errors import WaiverWarning as WaiverWarning
from ._saving.model_files import SavedModel as SavedModel
from ._store.database import Rows as Rows

__all__: list[str]

from .api.counts import Counts as Counts
from .api.labels import END as END
from .api.labels import UNKNOWN as UNKNOWN
from .api.labels import Prediction as Prediction
from .api.model import Info as Info
from .api.model import Model as Model
from .api.model import load as load
from .api.training import count as count
from .api.training import train as train
from .backoff.matrix import check_matrix as check_matrix
from .estimate.additive import Additive as Additive
from .estimate.kneser_ney import KneserNey as KneserNey
from .estimate.uniform import Uniform as Uniform
from .estimate.witten_bell import WittenBell as WittenBell
from .jobs.evaluation import Evaluation as Evaluation
from .runtime.errors import DataError as DataError
from .runtime.errors import LimitError as LimitError
from .runtime.errors import MissingExtraError as MissingExtraError
from .runtime.errors import StorageError as StorageError
from .runtime.errors import TallygramError as TallygramError
from .runtime.errors import UsageError as UsageError

__version__: str

"""What a hook is, and the wrapper that keeps its faults away from the compile."""

import functools
import inspect
from collections.abc import Callable, Container, Generator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal

from trt_otel.runtime import guards

Steps = Generator[None, None, None]


class Call:
    """One call of a wrapped function. Arguments go by name, since releases reorder them."""

    __slots__ = ("_parameters", "args", "error", "kwargs", "raise_instead", "result")

    def __init__(
        self, parameters: dict[str, tuple[int, Any]], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self._parameters = parameters
        self.args = args
        self.kwargs = kwargs
        self.result: Any = None
        self.error: BaseException | None = None
        self.raise_instead: BaseException | None = None  # From `control`, or the user's, held.

    def __getitem__(self, name: str) -> Any:
        """The argument, its default, or None if the caller left out a required one."""
        if name in self.kwargs:
            return self.kwargs[name]
        position, default = self._parameters[name]
        given = self.args[position : position + 1]
        return given[0] if given else default

    def __setitem__(self, name: str, value: Any) -> None:
        position, _ = self._parameters[name]
        if position < len(self.args):
            self.args = (*self.args[:position], value, *self.args[position + 1 :])
        else:
            self.kwargs[name] = value


@dataclass(eq=False)
class Hook:
    """`observe` is a generator: the original runs at its `yield`, if it gets that far."""

    name: str
    # "module:attribute"; a module that starts with a dot is in torch_tensorrt. The first that
    # exists is used.
    targets: tuple[str, ...]
    observe: Callable[[Call], Steps]
    needs: tuple[str, ...] = ()  # Parameters that the target must have.
    # While this is None, the original is called straight away.
    only_in: ContextVar[Any] | None = None
    # For a function that runs several times a node: observe it afterwards, and only the rare
    # calls that did this.
    only_if: Literal["raises", "true"] | None = None
    # The same for one that must be observed beforehand: only calls with one of these arguments.
    only_with: tuple[object, ...] = ()
    essential: bool = False  # Without it, a compile could look cleaner than it was.
    optional: bool = False  # The target is a pass, which any release may lack.
    since: tuple[int, int] = (0, 0)  # The first release that has the target.
    copies: bool = True  # Also replace what `from module import function` made.


@dataclass
class HookFit:
    """How the hooks fit the installed compiler."""

    unfit: set[str] = field(default_factory=set)  # Those that did not attach, or lost their way.
    blind: bool = False  # Whether an essential one did not attach.


fit = HookFit()


@dataclass(eq=False)
class Tap:
    """A hook at a fraction of the cost, for what runs for every node of every traced graph.

    `note` gets the result and then the arguments. Of a property, it is the setter that is tapped.
    """

    name: str
    target: str
    note: Callable[..., None]


def tapped(original: Any, tap: Tap, attached: Container[object]) -> Any:
    """Like `wrap`, for a tap."""
    if isinstance(original, property):
        return original.setter(tapped(original.fset, tap, attached))

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        try:
            if tap in attached:
                tap.note(result, *args, **kwargs)
        except Exception as error:
            guards.report_fault(tap.name, error)
        return result

    return wrapper


def parameters_of(function: Callable[..., Any]) -> dict[str, tuple[int, Any]]:
    """Each parameter's position and default."""
    return {
        name: (
            position if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD else 1 << 30,
            None if parameter.default is parameter.empty else parameter.default,
        )
        for position, (name, parameter) in enumerate(inspect.signature(function).parameters.items())
    }


def wrap(
    original: Callable[..., Any],
    hook: Hook,
    attached: Container[object],
    on_fault: Callable[[Hook], None],
) -> Callable[..., Any]:
    """The wrapper does nothing once `hook` has left `attached`: users may still hold it."""
    parameters = parameters_of(original)
    only_in = hook.only_in

    def failed(error: Exception) -> None:
        guards.report_fault(hook.name, error)
        on_fault(hook)

    # Some hooks run twice for every node, so `for` advances the steps: `next` would be a call.
    def around(*args: Any, **kwargs: Any) -> Any:
        if (only_in is not None and only_in.get() is None) or hook not in attached:
            return original(*args, **kwargs)
        call, watching = Call(parameters, args, kwargs), False
        try:
            for _ in (steps := hook.observe(call)):
                watching = True
                break
        except Exception as error:
            failed(error)
        if not watching:
            return original(*args, **kwargs)
        try:
            call.result = original(*call.args, **call.kwargs)
            return call.result
        except BaseException as error:
            call.error = error
            raise
        finally:
            try:
                for _ in steps:
                    break
            except Exception as error:
                failed(error)
            try:
                if call.raise_instead is not None:
                    raise call.raise_instead
            finally:
                # An exception refers to this frame. The cycle would keep the model alive.
                call.error = call.raise_instead = None

    def tell(args: tuple[Any, ...], kwargs: dict[str, Any], error: Exception | None) -> None:
        if (only_in is None or only_in.get() is not None) and hook in attached:
            call = Call(parameters, args, kwargs)
            call.error = error
            try:
                for _ in hook.observe(call):
                    pass
            except Exception as fault:
                failed(fault)

    def if_it_raises(*args: Any, **kwargs: Any) -> Any:
        try:
            return original(*args, **kwargs)
        except Exception as error:
            tell(args, kwargs, error)
            raise

    def if_true(*args: Any, **kwargs: Any) -> Any:
        if result := original(*args, **kwargs):
            tell(args, kwargs, None)
        return result

    def if_given(*args: Any, **kwargs: Any) -> Any:
        for argument in args:
            if type(argument) is kind and argument in hook.only_with:
                return around(*args, **kwargs)
        return (around if kwargs else original)(*args, **kwargs)

    if hook.only_with:
        kind = type(hook.only_with[0])
        return functools.wraps(original)(if_given)
    wrappers = {None: around, "raises": if_it_raises, "true": if_true}
    return functools.wraps(original)(wrappers[hook.only_if])

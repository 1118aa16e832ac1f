"""A method for each analysis in the core's list of commands. _analyses.pyi adds their types."""

from inspect import Parameter, Signature

from xplainer import _core
from xplainer._inputs import flatten, path_of


def keyword_of(option):
    return "from_" if option == "from" else option.replace("-", "_")


def method_for(command):
    # These are about opening a profile.
    options = [each for each in command.options if each.name not in ("run", "salvage")]
    parameters = [
        Parameter(
            keyword_of(each.name),
            Parameter.POSITIONAL_OR_KEYWORD if each.name == "by" else Parameter.KEYWORD_ONLY,
            default=each.fallback or None,
        )
        for each in sorted(options, key=lambda each: each.name != "by")
    ]
    threads = Parameter("threads", Parameter.KEYWORD_ONLY, default=None)
    signature = Signature(
        [Parameter("self", Parameter.POSITIONAL_OR_KEYWORD), *parameters, threads]
    )
    files = [keyword_of(each.name) for each in options if each.names_input]

    def method(self, *arguments, **keywords):
        # The core checks the keywords, and suggests one for a slip.
        if arguments:
            keywords = {
                **keywords,
                "by": signature.bind(self, *arguments, **keywords).arguments["by"],
            }
        for name in (name for name in files if keywords.get(name)):
            sources = flatten([keywords[name]])
            keywords[name] = [path_of(self._inputs.whole(source)) for source in sources]
        return self._ask(command.name, **keywords)

    method.__name__ = keyword_of(command.name)
    method.__qualname__ = f"Profile.{method.__name__}"
    method.__doc__ = f"{command.summary}.\n\nTables: {', '.join(command.tables)}.\n\n" + "\n".join(
        f"{keyword_of(each.name)}: {each.help}" for each in options
    )
    method.__signature__ = signature
    return method


Analyses = type(
    "Analyses", (), {method.__name__: method for method in map(method_for, _core.analyses())}
)

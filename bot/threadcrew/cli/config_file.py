"""Loads the config for any command."""

from functools import partial

from threadcrew.config.load import loader
from threadcrew.features import list_tool_names

# The config lies below the features, so it has to be told which tools they have.
load_config = partial(loader.load_config, feature_tools=list_tool_names())

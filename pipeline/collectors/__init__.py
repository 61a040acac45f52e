"""`conf/collector`: playing the actor in the training envs. These names are public."""

from pipeline.collectors.collector import EpisodeCollector, SampleCollector
from pipeline.config.schema import EpisodeCollectorConfig, SampleCollectorConfig

__all__ = ["EpisodeCollector", "EpisodeCollectorConfig", "SampleCollector", "SampleCollectorConfig"]

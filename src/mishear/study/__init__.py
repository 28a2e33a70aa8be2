"""The listening study: its design, its server, and the analysis of its answers."""

from mishear.study.analysis import analyse_study
from mishear.study.create import create_study
from mishear.study.serve import serve_study
from mishear.study.upkeep import back_up_study, withdraw_listener

__all__ = ["analyse_study", "back_up_study", "create_study", "serve_study", "withdraw_listener"]

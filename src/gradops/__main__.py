"""``python -m gradops`` prints the configuration."""

from gradops import show_config

if __name__ == "__main__":
    show_config()

import gc


def main() -> None:
    # Imports make no garbage. The collector is back once the command's module is in.
    gc.disable()
    from controlplane import cli

    cli.main(prog_name="muster")


if __name__ == "__main__":
    main()

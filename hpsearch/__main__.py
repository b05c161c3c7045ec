from hpsearch.cli import main

if __name__ == "__main__":  # A server's worker process imports this file.
    main()

site_name: hpsearch
strict: true
# The built site opens from the disk, and fetches nothing.
use_directory_urls: false
theme: {name: mkdocs, highlightjs: false}
exclude_docs: "*.py"

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/live_docstrings.py]
            docstring_style: numpy
            # tests/docs/test_docstrings.py holds the docstrings to the real signatures.
            docstring_options: {warnings: false}
            docstring_section_style: list
            inherited_members: true
            filters: ["!^_"]
            members_order: source
            show_root_heading: true
            show_root_full_path: false
            show_bases: false
            show_source: false
            show_labels: false

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guides:
      - Your own code:
          - guides/scripts.md
          - guides/notebooks.md
          - guides/gpus.md
          - guides/checkpoints.md
          - guides/other-models.md
          - guides/by-hand.md
      - A table:
          - guides/recipes.md
          - guides/boosting.md
          - guides/several-families.md
          - guides/decisions.md
          - guides/deploying.md
          - guides/new-data.md
      - Any study:
          - guides/troubleshooting.md
          - guides/time-limits.md
          - guides/reliability.md
          - guides/objectives.md
          - guides/earlier-results.md
          - guides/mlflow.md
          - guides/clusters.md
      - A team:
          - guides/service.md
          - guides/starting-a-study.md
          - guides/watching-a-study.md
          - guides/running-the-service.md
      - From another tool:
          - guides/from-optuna.md
          - guides/from-ray-tune.md
          - guides/wandb.md
          - guides/from-hydra.md
          - guides/searchcv.md
  - Reference:
      - reference/commands.md
      - reference/study-file.md
      - reference/samplers.md
      - reference/data.md
      - reference/results.md
      - reference/privacy.md
      - reference/estimators.md
      - reference/api.md
      - reference/service-api.md
      - reference/glossary.md
  - About:
      - benchmarks.md
      - mnist.md
      - architecture.md

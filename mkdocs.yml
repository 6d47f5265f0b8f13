site_name: merbench
site_description: A leak-free benchmark for facial micro-expression recognition
# Links name the files, so that site/index.html works without a server.
use_directory_urls: false
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
exclude_docs: |
  /site_hooks.py
  __pycache__/

theme:
  name: material
  # Web fonts would come from another host.
  font: false
  features:
    - content.code.copy
    - navigation.footer
    - search.highlight
extra_css: [site.css]

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

hooks: [docs/site_hooks.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            show_root_heading: true
            show_source: false
            heading_level: 3

nav:
  - Home: README.md
  - tutorial.md
  - concepts.md
  - Guides:
      - guides/licensed-database.md
      - guides/own-videos.md
      - guides/own-network.md
      - guides/own-loop.md
      - guides/across-databases.md
      - guides/action-units.md
      - guides/long-videos.md
      - guides/cluster.md
      - guides/rescoring.md
      - guides/publishing.md
  - Topics:
      - experiments.md
      - data.md
      - faces.md
      - Several inputs: inputs.md
      - training.md
      - pretrained.md
      - deep-flow.md
      - fetching.md
      - action-units.md
      - long-videos.md
      - plugins.md
      - results.md
      - mlflow.md
      - tables.md
      - Exporting: exporting.md
      - models.md
      - running.md
  - Reference:
      - methods.md
      - Parameters:
          - reference/methods/dataset.md
          - reference/methods/protocol.md
          - reference/methods/preprocess.md
          - reference/methods/spotter.md
          - reference/methods/flow.md
          - reference/methods/features.md
          - reference/methods/augmenter.md
          - reference/methods/adapter.md
          - reference/methods/classifier.md
      - reference/commands.md
      - reference/experiment-file.md
      - reference/python.md
  - About:
      - validation.md
      - speed.md
      - architecture.md
      - development.md
      - changelog.md

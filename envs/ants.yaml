# For the ants engine alone: ANTsPy has no build above Python 3.13. The libraries are the very
# wheels of ants.lock, which `make ants` installs. `make lock` rewrites their list.
channels:
  - conda-forge
dependencies:
  - python=3.13.16
  - pip=26.2.1
  - pip:
      - antspyx==0.6.3
      - certifi==2026.10.19.post1
      - charset-normalizer==3.5.3
      - cloudpickle==3.1.3
      - contourpy==1.4.0
      - cycler==0.12.1
      - fonttools==4.69.1
      - formulaic==1.2.2
      - idna==3.22
      - interface-meta==2.0.1
      - joblib==1.6.0
      - kiwisolver==1.5.1
      - matplotlib==3.11.2
      - narwhals==2.31.0
      - numpy==2.3.5
      - packaging==26.4
      - pandas==3.1.2
      - patsy==1.0.3
      - pillow==13.1.0
      - pyparsing==3.3.4
      - python-dateutil==4.0.0
      - pyyaml==6.0.5
      - requests==2.34.2
      - scikit-learn==1.10.0
      - scipy==1.15.3
      - statsmodels==0.15.0
      - threadpoolctl==3.8.0
      - typing-extensions==4.16.0
      - tzdata==2026.6
      - urllib3==2.8.1
      - webcolors==26.12.1
      - wrapt==2.5.2

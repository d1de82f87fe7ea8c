"""Code that several detectors use. A folder whose name starts with an underscore is no detector."""

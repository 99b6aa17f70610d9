swagger: "2.0"
host: example.com
paths:
  /a:
    put:
      consumes: [multipart/form-data]
      parameters:
        - &p {name: file, in: formData, type: file}
        - {<<: *p, name: tags, type: array, collectionFormat: csv, items: {type: string}}
      responses: {200: {schema: {$ref: "#/definitions/A"}}}
definitions:
  A: {additionalProperties: {$ref: "#/definitions/A"}}

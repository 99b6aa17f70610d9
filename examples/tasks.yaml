# A small description to try `toolgate add` with. No service is behind it.
openapi: 3.0.3
info: { title: Tasks, version: "1" }
servers:
  - url: https://tasks.example.com/v1
security:
  - bearerAuth: []
paths:
  /tasks:
    get:
      operationId: listTasks
      summary: Lists tasks, the newest first.
      parameters:
        - { name: labels, in: query, explode: false, schema: { type: array, items: { type: string } } }
        - name: due
          in: query
          style: deepObject
          schema:
            type: object
            additionalProperties: false
            properties: { before: { type: string, format: date } }
        - { name: X-Page-Size, in: header, schema: { type: integer, minimum: 1, maximum: 100 } }
      responses:
        "200":
          description: A page of tasks.
          content:
            application/json:
              schema: { type: array, items: { $ref: "#/components/schemas/Task" } }
    post:
      operationId: createTask
      summary: Adds a task.
      x-agentkit: { category: planning, rate_limit: 100req/h }
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Task" }
      responses:
        "201": { description: It is added. }
  /tasks/{id}:
    parameters:
      - { name: id, in: path, required: true, schema: { type: integer }, example: 1 }
    put:
      operationId: renameTask
      summary: Gives a task another title.
      requestBody:
        required: true
        content:
          application/x-www-form-urlencoded:
            schema: { type: object, required: [title], properties: { title: { type: string } } }
      responses:
        "204": { description: It is renamed. }
    delete:
      operationId: deleteTask
      summary: Removes a task.
      responses:
        "204": { description: It is gone. }
components:
  securitySchemes:
    bearerAuth: { type: http, scheme: bearer }
  schemas:
    Task:
      type: object
      required: [id, title]
      properties:
        id: { type: integer, readOnly: true }
        title: { type: string, minLength: 1 }
        due: { type: string, format: date, nullable: true }
        labels: { type: array, items: { type: string } }
